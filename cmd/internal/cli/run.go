package cli

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"syscall"

	"exo/cmd/internal/console"
	"exo/cmd/internal/host"
	"exo/cmd/internal/settings"
	"exo/core/wire"
)

// runNode runs a node until a signal comes, or one of the wanted models turns out not to be had.
func runNode(s settings.Settings, wanted []string, draft wire.ModelID) (err error) {
	unlock, err := lockPIDFile(s.PIDFile)
	if err != nil {
		return err
	}
	if s.LegacyDaemon && !detached() {
		unlock()
		return detach(s.LogFile)
	}
	defer unlock()
	out, err := console.Open(s.LogFile, s.Verbosity)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil && detached() {
			out.Log.Error(err.Error()) // Nobody sees a daemon's standard error.
		}
		out.Flush()
	}()
	ctx := untilSignal(out)

	node, err := host.Start(s, release, out.Log)
	if err != nil {
		return err
	}
	defer node.Stop()
	greet(out, node, s)

	launcher := launcher{node: node, out: out, worker: !s.NoWorker, quiet: s.Verbosity < 0}
	if err := launcher.launchAll(ctx, wanted, draft); err != nil && ctx.Err() == nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// untilSignal returns a context that the first SIGINT or SIGTERM ends. A second ends the process.
func untilSignal(out *console.Console) context.Context {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	// Losing the reader of standard error is no reason to drop every stream.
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

func greet(out *console.Console, node *host.Host, s settings.Settings) {
	details := []any{"node", node.View().Self, "namespace", s.Namespace, "mesh", node.MeshAddr}
	ports := fmt.Sprintf("UDP %d", node.MeshAddr.Port())
	if !s.NoDiscovery {
		ports += fmt.Sprintf(" and %d", s.DiscoveryPort)
	}
	if !s.NoWorker {
		ports += fmt.Sprintf(", TCP %d-%d", s.RunnerPorts.First, s.RunnerPorts.Last)
	}
	if node.APIAddr.IsValid() {
		details = append(details, "api", apiURL(node.APIAddr))
	}
	out.Log.Info("exo "+release+" is running", details...)
	if !s.Bind.IsLoopback() {
		out.Log.Info("other nodes need to reach " + ports)
		out.Log.Info("anyone on the local network can join this cluster and use its API; --bind 127.0.0.1 keeps it to this computer")
	}
	for _, warning := range s.Warnings {
		out.Log.Warn(warning)
	}
}

func apiURL(addr netip.AddrPort) string {
	if addr.Addr().IsUnspecified() {
		return fmt.Sprintf("http://localhost:%d", addr.Port())
	}
	return "http://" + netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port()).String()
}
