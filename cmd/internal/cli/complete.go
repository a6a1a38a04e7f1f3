package cli

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"exo/cmd/internal/client"
	"exo/cmd/internal/settings"
	"exo/http/overview"
	"exo/storage/catalog"
)

const (
	anyNumber = math.MaxInt
	// completionTimeout is how long a key press may wait for a node.
	completionTimeout = 2 * time.Second
)

// completeWith completes up to the given number of arguments. It ignores errors, which a shell cannot show.
func completeWith(arguments int, names func(view overview.Cluster, typed string) []string) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		s, err := settings.FromEnvironment()
		if err != nil || len(args) >= arguments {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		var view overview.Cluster
		if c, err := newInvocation(command, s); err == nil {
			view, _ = c.clusterOrDisk(ctx)
		}
		// Peers choose these names, and the shell evaluates them, so drop any that needs quoting.
		return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names(view, typed)))), func(name string) bool {
			plain := overview.ShellWord(name) == name
			return !plain || !strings.HasPrefix(name, typed)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

func clusterModels(view overview.Cluster, _ string) (names []string) {
	for _, id := range client.ModelIDs(view) {
		names = append(names, string(id))
	}
	return names
}

// knownModels adds the long catalogue only if none of the cluster's own models matches.
func knownModels(view overview.Cluster, typed string) []string {
	names := clusterModels(view, typed)
	if !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, typed) }) {
		for _, entry := range catalog.BuiltIn() {
			if !entry.GeneratesImages() {
				names = append(names, string(entry.Card.Model))
			}
		}
	}
	return names
}

func instanceNames(view overview.Cluster, _ string) (names []string) {
	for _, i := range view.Instances {
		names = append(names, string(i.Model), string(i.ID))
	}
	return names
}

func nodeNames(view overview.Cluster, _ string) (names []string) {
	for _, n := range view.Nodes {
		names = append(names, n.Name)
	}
	return names
}
