// Package cli is exo's command line.
package cli

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"exo/cmd/internal/host"
	"exo/cmd/internal/settings"
	"exo/core/wire"
	"exo/storage/models"
)

// release is exo's version. Packages take theirs from "exo version".
const release = "0.2.0"

// A failure is an error that is not the command line's fault.
type failure struct{ error }

// Main runs exo and returns its exit status: 1 for a failure, 2 for a wrong command line.
func Main(args []string) int {
	root := nodeCommand("exo", cobra.NoArgs)
	root.Short = "Turn your computers into one cluster that serves language models"
	root.Long = root.Short + ".\n\nWith no command, exo does what \"exo run\" does."
	root.SilenceErrors, root.SilenceUsage = true, true

	run := nodeCommand("run [MODEL...]", modelsOrFolders)
	run.Short = "Start a node, and serve the given Hugging Face models or folders"
	run.Example = `  exo run HuggingFaceTB/SmolLM2-135M-Instruct   serve a model, downloading it first
  exo run                                       lend this computer to the cluster on its network
  exo run --peer 192.168.1.20:52414             join a cluster where multicast does not reach`

	root.AddCommand(run, pullCommand(), keyCommand(), &cobra.Command{
		Use: "version", Short: "Print exo's version", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			fmt.Printf("exo %s (protocol %d, %s, %s/%s)\n", release, wire.ProtocolVersion, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	})

	root.SetArgs(args)
	command, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	fmt.Fprintf(os.Stderr, "exo: %v\n", err)
	if _, failed := errors.AsType[failure](err); failed {
		return 1
	}
	fmt.Fprintf(os.Stderr, "See \"%s --help\".\n", command.CommandPath())
	return 2
}

func nodeCommand(use string, args cobra.PositionalArgs) *cobra.Command {
	var flags settings.Flags
	command := &cobra.Command{Use: use, Args: args, RunE: func(_ *cobra.Command, wanted []string) error {
		s, err := flags.Resolve(wanted...)
		if err != nil {
			return err
		}
		wanted, draft := s.Models, s.Draft
		if err := modelsOrFolders(nil, wanted); err != nil { // The arguments have passed already.
			return fmt.Errorf("%s: models: %w", s.ConfigFile, err)
		}
		if draft != "" && len(wanted) != 1 {
			return errors.New("--draft needs exactly one model to draft for")
		}
		if draft != "" {
			if err := modelsOrFolders(nil, []string{draft}); err != nil {
				return err
			}
		}
		if err := linkFolders(s, wanted, &draft); err != nil {
			return failure{err}
		}
		if err := runNode(s, wanted, wire.ModelID(draft)); err != nil {
			return failure{err}
		}
		return nil
	}}
	command.Flags().SetNormalizeFunc(settings.Normalize)
	flags.Define(command.Flags())
	return command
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
		if err := run(command, s, args); err != nil {
			return failure{err}
		}
		return nil
	}
}

func modelIDs(_ *cobra.Command, ids []string) error {
	for _, id := range ids {
		if err := models.CheckID(id); err != nil {
			return err
		}
	}
	return nil
}

func modelsOrFolders(command *cobra.Command, names []string) error {
	return modelIDs(command, slices.DeleteFunc(slices.Clone(names), models.IsPath))
}

// linkFolders replaces each path with the id under which its folder is then known.
func linkFolders(s settings.Settings, wanted []string, draft *string) error {
	names := []*string{draft}
	for i := range wanted {
		names = append(names, &wanted[i])
	}
	for _, name := range names {
		if models.IsPath(*name) {
			id, err := host.OpenModels(s, nil).Link(*name)
			if err != nil {
				return err
			}
			*name = string(id)
		}
	}
	return nil
}
