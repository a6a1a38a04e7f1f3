package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"exo/cmd/internal/console"
	"exo/cmd/internal/node"
	"exo/cmd/internal/service"
	"exo/cmd/internal/settings"
	"exo/cmd/internal/trust"
	"exo/core/cluster"
	"exo/storage/models"
)

// runNode runs a node until it gets a signal, or one of the wanted models cannot be served. It calls
// started, if not nil, before loading them.
func runNode(s settings.Settings, wanted []string, draft cluster.ModelID, restartArgs []string, started func(context.Context, *node.Node) error) (err error) {
	key, err := trust.LoadKey(s.ClusterKey)
	if err != nil {
		return err
	}
	unlock, err := lockPIDFile(s.PIDFile)
	if err != nil {
		return err
	}
	if s.LegacyDaemon && !detached() {
		unlock()
		return detach(s.LogFile)
	}
	defer unlock()
	_ = os.Unsetenv(trust.KeyVariable) // No runner or installer needs to inherit it.
	out, err := console.Open(s.LogFile, s.Verbosity, s.LogJSON)
	if err != nil {
		return err
	}
	out.KeepCrashes()
	defer func() {
		if err != nil && !errors.Is(err, errRestart) && (detached() || service.UnderLaunchd()) {
			out.Log.Error(err.Error()) // Nobody sees a daemon's standard error.
		}
		out.Flush()
	}()
	signalled := untilSignal(out)
	defer func() {
		if errors.Is(err, errRestart) && signalled.Err() != nil { // It came while the node was handing its shards over.
			err = nil
		}
	}()
	ctx, stop := context.WithCancelCause(signalled)
	defer stop(nil)

	running, err := node.Start(s, key, release, out, func() error {
		err := checkRestart(restartArgs)
		if err == nil {
			stop(errRestart)
		}
		return err
	})
	if err != nil {
		return err
	}
	defer running.Stop()
	if running.APIAddr.IsValid() {
		switch unpublish, err := publishAddress(s.AddressFile, running.LocalURL()); {
		case errors.Is(err, syscall.ENOSPC):
			out.Log.Warn("commands will find this node only with --url "+running.LocalURL(), "error", err)
		case err != nil:
			return err
		default:
			defer unpublish()
		}
	}
	logStartup(out, running, s, key != nil)

	if started != nil {
		if err := started(ctx, running); err != nil {
			return err
		}
	}
	launcher := launcher{node: running, out: out, worker: !s.NoWorker, quiet: s.Verbosity < 0, hasKey: key != nil}
	if err := launcher.launchAll(ctx, wanted, draft, int(s.KVBits)); err != nil && ctx.Err() == nil {
		return err
	}
	if <-ctx.Done(); errors.Is(context.Cause(ctx), errRestart) {
		return errRestart
	}
	return nil
}

// untilSignal returns a context that the first SIGINT or SIGTERM ends. A second ends the process.
func untilSignal(out *console.Console) context.Context {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	// A closed standard error must not kill the node.
	signal.Ignore(syscall.SIGPIPE)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		<-signals
		out.Log.Info("shutting down")
		cancel()
		<-signals
		os.Exit(1)
	}()
	return ctx
}

func logStartup(out *console.Console, running *node.Node, s settings.Settings, keyed bool) {
	details := []any{"node", running.View().Self, "namespace", s.Namespace, "mesh", running.MeshAddr}
	ports := fmt.Sprintf("UDP %d", running.MeshAddr.Port())
	if !s.NoDiscovery {
		ports += fmt.Sprintf(" and %d", s.DiscoveryPort)
	}
	if !s.NoWorker {
		ports += fmt.Sprintf(", TCP %d-%d", s.RunnerPorts.First, s.RunnerPorts.Last)
	}
	if running.APIAddr.IsValid() {
		details = append(details, "api", running.LocalURL())
	}
	out.Log.Info("exo "+release+" is running", details...)
	if !s.Bind.IsLoopback() {
		out.Log.Info("other nodes need to reach " + ports)
	}
	switch {
	case keyed:
		out.Log.Info(`this cluster has a key: nodes need it or a code to join, and every caller needs an API key, such as the one that "exo key" shows`)
	case s.Open:
		out.Log.Info("this node is open: anyone on the local network can use its API, and join with --open")
	case !s.Bind.IsLoopback():
		out.Log.Info(`other computers need a code from "exo invite" to join, and a key from "exo api-key create" to call`)
	}
	if running.APIAddr.IsValid() {
		out.Log.Info("the dashboard is at " + running.LocalURL())
	}
	for _, warning := range s.Warnings {
		out.Log.Warn(warning)
	}
}

var (
	errRestart = errors.New("a restart was asked for")
	errDraft   = errors.New("--draft needs exactly one model to draft for")
	errKVBits  = errors.New("--kv-bits applies to the models that are named with it, and there are none")
)

func nodeCommand(use string, args cobra.PositionalArgs) *cobra.Command {
	var flags settings.Flags
	command := &cobra.Command{Use: use, Args: args, RunE: func(_ *cobra.Command, wanted []string) error {
		s, err := flags.Resolve(wanted...)
		if err != nil {
			return err
		}
		return serve(s, os.Args[1:], nil)
	}}
	command.Flags().SetNormalizeFunc(settings.Normalize)
	flags.Define(command.Flags())
	return command
}

// serve checks the models in the settings, and runs a node that serves them. A restart replaces the process
// with one that has restartArgs, so that a service manager or the app keeps track of it.
func serve(s settings.Settings, restartArgs []string, started func(context.Context, *node.Node) error) error {
	wanted, draft := s.Models, s.Draft
	if err := checkModels(s); err != nil {
		return err
	}
	if err := linkFolders(s, wanted, &draft); err != nil {
		return runError{err}
	}
	environment := os.Environ() // With the cluster key, which the node removes.
	err := runNode(s, wanted, cluster.ModelID(draft), restartArgs, started)
	if errors.Is(err, errRestart) {
		var self string
		if self, err = os.Executable(); err == nil {
			err = syscall.Exec(self, append(os.Args[:1:1], restartArgs...), environment)
		}
	}
	return atRunTime(err)
}

func checkModels(s settings.Settings) error {
	wanted, draft := s.Models, s.Draft
	if err := modelsOrFolders(nil, wanted); err != nil { // Arguments were checked earlier, so these came from the file.
		return fmt.Errorf("%s: models: %w", s.ConfigFile, err)
	}
	if draft != "" && len(wanted) != 1 {
		return errDraft
	}
	if s.KVBits != 0 && len(wanted) == 0 {
		return errKVBits
	}
	if err := modelsOrFolders(nil, []string{draft}); err != nil && draft != "" {
		return err
	}
	return nil
}

// checkRestart says why a node with these arguments would not start with the configuration as it is now.
func checkRestart(args []string) error {
	var flags settings.Flags
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetNormalizeFunc(settings.Normalize)
	flags.Define(set)
	if err := set.Parse(args); err != nil {
		return err
	}
	s, err := flags.Resolve(set.Args()[min(1, set.NArg()):]...) // The first word is "run".
	return cmp.Or(err, checkModels(s))
}

// linkFolders registers each local folder or GGUF file as a model, and replaces its path with the model's id.
func linkFolders(s settings.Settings, wanted []string, draft *string) error {
	names := []*string{draft}
	for i := range wanted {
		names = append(names, &wanted[i])
	}
	for _, name := range names {
		if models.IsPath(*name) {
			id, err := node.OpenModels(s, nil).Link(*name)
			if err != nil {
				return err
			}
			*name = string(id)
		}
	}
	return nil
}
