package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"exo/core/cluster"
	"exo/storage/models"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
)

// exactlyOne requires one argument, and names it in the error.
func exactlyOne(what string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) > 1 {
			return fmt.Errorf("%s takes one %s, not %d", command.Name(), what, len(args))
		}
		return oneOrMore(what)(command, args)
	}
}

func oneOrMore(what string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("%s needs a %s", command.Name(), what)
		}
		return nil
	}
}

// positive rejects values below 1 for those of the flags that were given.
func positive(flags ...string) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, _ []string) (err error) {
		for _, flag := range flags {
			if n, _ := command.Flags().GetInt(flag); n < 1 && command.Flags().Changed(flag) {
				err = errors.Join(err, fmt.Errorf("--%s must be at least 1, not %d", flag, n))
			}
		}
		return err
	}
}

// noCommand rejects an unknown subcommand, and suggests the nearest.
func noCommand(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	hint := ""
	command.SuggestionsMinimumDistance = 2
	if near := command.SuggestionsFor(args[0]); len(near) > 0 {
		nearest := slices.MinFunc(near, func(a, b string) int {
			return levenshtein.ComputeDistance(args[0], a) - levenshtein.ComputeDistance(args[0], b)
		})
		for _, other := range command.Commands() {
			if slices.Contains(other.SuggestFor, args[0]) {
				nearest = other.Name()
			}
		}
		hint = fmt.Sprintf(`. Did you mean "%s %s"?`, command.CommandPath(), nearest)
	} else if !command.HasParent() && strings.Contains(args[0], "/") {
		hint = `. To serve a model, use "exo run MODEL"`
	}
	return fmt.Errorf("unknown command %q for %q%s", args[0], command.CommandPath(), hint)
}

func modelIDs(_ *cobra.Command, ids []string) error {
	for _, id := range ids {
		if err := models.CheckID(string(cluster.ResolveName(id, nil))); err != nil {
			return err
		}
	}
	return nil
}

func modelsOrFolders(command *cobra.Command, names []string) error {
	return modelIDs(command, slices.DeleteFunc(slices.Clone(names), models.IsPath))
}
