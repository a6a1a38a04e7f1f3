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
	// completionLimit is how long a key press may wait for a node.
	completionLimit = 2 * time.Second
)

// completing offers names for so many arguments. It has nowhere to show an error.
func completing(arguments int, names func(cluster overview.Cluster, typed string) []string) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		s, err := settings.FromEnvironment()
		if err != nil || len(args) >= arguments {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(command.Context(), completionLimit)
		defer cancel()
		var cluster overview.Cluster
		if c, err := newCall(command, s); err == nil {
			cluster, _ = c.clusterOrDisk(ctx)
		}
		// Peers choose these, and completion scripts hand them to the shell.
		return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names(cluster, typed)))), func(name string) bool {
			plain := overview.ShellWord(name) == name
			return !plain || !strings.HasPrefix(name, typed)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

func heldModels(cluster overview.Cluster, _ string) (names []string) {
	for _, id := range client.Held(cluster) {
		names = append(names, string(id))
	}
	return names
}

// knownModels adds the long catalogue only when none of the cluster's own models will do.
func knownModels(cluster overview.Cluster, typed string) []string {
	names := heldModels(cluster, typed)
	if !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, typed) }) {
		for _, listing := range catalog.BuiltIn() {
			if !listing.Draws() {
				names = append(names, string(listing.Card.Model))
			}
		}
	}
	return names
}

func instanceNames(cluster overview.Cluster, _ string) (names []string) {
	for _, i := range cluster.Instances {
		names = append(names, string(i.Model), string(i.ID))
	}
	return names
}

func nodeNames(cluster overview.Cluster, _ string) (names []string) {
	for _, n := range cluster.Nodes {
		names = append(names, n.Name)
	}
	return names
}
