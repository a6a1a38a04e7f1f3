// Package cli is exo's command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"exo/cmd/internal/client"
	"exo/cmd/internal/screen"
	"exo/cmd/internal/service"
	"exo/cmd/internal/settings"
	"exo/core/wire"
	"exo/http/pdftext"
)

// release is exo's version. Packages take theirs from "exo version".
const release = "0.3.0"

// The exit statuses, other than 0.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitNoNode      = 3
	exitUnhealthy   = 4
	exitInterrupted = 130
)

// A runError is a failure at run time, as opposed to a usage error.
type runError struct{ error }

// atRunTime marks an error as a [runError]. It passes nil through.
func atRunTime(err error) error {
	if err == nil {
		return nil
	}
	return runError{err}
}

// A usageError is a mistake in the command line that is only found once the command runs.
type usageError struct{ error }

// errUnhealthy sets the exit status. The command has printed the details already.
var errUnhealthy = errors.New("something is broken")

// Main runs exo and returns its exit status.
func Main(args []string) int {
	status := exitStatus(rootCommand(), args)
	if status == exitUsage && service.UnderLaunchd() {
		return 0 // launchd restarts the node after any other status, and it would fail the same way for ever.
	}
	return status
}

func exitStatus(root *cobra.Command, args []string) int {
	root.SetArgs(args)
	command, err := root.ExecuteC()
	failed, isFailure := errors.AsType[runError](err)
	switch {
	case err == nil:
		return 0
	case errors.Is(failed.error, errUnhealthy):
		return exitUnhealthy
	case errors.Is(failed.error, context.Canceled):
		return exitInterrupted
	}
	root.PrintErrln("exo: " + screen.Clean(err.Error()))
	if _, absent := errors.AsType[client.Unreachable](failed.error); absent {
		return exitNoNode
	} else if _, misused := errors.AsType[usageError](failed.error); isFailure && !misused {
		return exitFailure
	}
	root.PrintErrf("See \"%s --help\".\n", command.CommandPath())
	return exitUsage
}

func rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := nodeCommand("exo", noCommand)
	root.Short = "Turn your computers into one cluster that serves language and image models"
	root.Long = root.Short + ".\n\nWith no command, exo does what \"exo run\" does, and takes its flags."
	root.Example = `  exo run                                                  on one computer
  exo invite                                               there too
  exo join CODE                                            on another
  exo load HuggingFaceTB/SmolLM2-135M-Instruct --nodes 2   then, on any of them
  exo chat`
	root.SilenceErrors, root.SilenceUsage = true, true
	// pflag prints "[=true|false]" after every boolean flag, which clutters the help.
	cobra.AddTemplateFunc("switches", strings.NewReplacer("[=true|false]", "             ").Replace)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", ".FlagUsages | switches"))
	root.Flags().VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	root.Version = fmt.Sprintf("%s (%sprotocol %d, %s, %s/%s)", release, commit(), wire.ProtocolVersion, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	root.SetVersionTemplate("exo {{.Version}}\n")
	root.Flags().Bool("version", false, "print exo's version") // Cobra's own would want -v, which is --verbose.

	run := nodeCommand("run [MODEL...]", modelsOrFolders)
	run.Short = "Start a node, and serve the given Hugging Face models or folders"
	run.Example = `  exo run HuggingFaceTB/SmolLM2-135M-Instruct   serve a model, downloading it first
  exo run                                       lend this computer to its cluster
  exo run --peer 192.168.1.20:52414             find a member where multicast does not reach`
	run.SuggestFor = []string{"serve", "start", "up"}

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Run a cluster", run, statusCommand(), psCommand(), cancelCommand(), logsCommand(), drainCommand(), doctorCommand(), serviceCommand(), rdmaCommand(), uninstallCommand(findInstallation))
	group("Let computers and programs in", inviteCommand(), joinCommand(), membersCommand(), apiKeyCommand(), keyCommand())
	group("Use models", chatCommand(), launchCommand(), modelsCommand(), showCommand(), pullCommand(), loadCommand(), unloadCommand(), removeCommand(), aliasCommand(), quantizeCommand())
	group("Compare placements", planCommand(), benchCommand())
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print exo's version", Args: cobra.NoArgs,
		Run: func(command *cobra.Command, _ []string) { fmt.Fprintln(command.OutOrStdout(), "exo", root.Version) },
	})
	root.AddCommand(&cobra.Command{
		Use: pdftext.Command, Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return pdftext.Serve(args[0]) },
	})
	return root
}

// withSettings runs a command that takes none of a node's flags.
func withSettings(run func(*cobra.Command, settings.Settings, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		s, err := settings.FromEnvironment()
		if err != nil {
			return err
		}
		for _, warning := range s.Warnings {
			command.PrintErrln("exo: " + warning)
		}
		return atRunTime(run(command, s, args))
	}
}

// commit is what Go has stamped into the binary, which is nothing under "go run" or outside a clone.
func commit() string {
	stamps := map[string]string{}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			stamps[setting.Key] = setting.Value
		}
	}
	switch revision := stamps["vcs.revision"]; {
	case revision == "":
		return ""
	case stamps["vcs.modified"] == "true":
		return fmt.Sprintf("commit %.12s with changes, ", revision)
	default:
		return fmt.Sprintf("commit %.12s, ", revision)
	}
}
