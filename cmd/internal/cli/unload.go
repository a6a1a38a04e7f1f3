package cli

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"exo/cmd/internal/client"
	"exo/core/cluster"
	"exo/http/overview"
)

func unloadCommand() *cobra.Command {
	var all bool
	command := &cobra.Command{
		Use: "unload MODEL|ID...", Short: "Stop serving a model, or one instance, and free its memory", SuggestFor: []string{"stop", "kill"},
		Long:    "Stop serving a model, or one instance, and free its memory.\n\nIts requests end. Its files stay, so a later request loads it again.",
		Example: "  exo unload SmolLM2-135M-Instruct   every instance of it\n  exo unload 3f2a                    the instance whose id starts so",
		Args: func(_ *cobra.Command, args []string) error {
			if all == (len(args) > 0) {
				return errors.New("unload needs either models and instances' ids, or --all")
			}
			return nil
		},
		ValidArgsFunction: completeWith(anyNumber, instanceNames),
	}
	command.Flags().BoolVar(&all, "all", false, "unload every instance")
	return withCluster(command, func(ctx context.Context, c invocation, view overview.Cluster, names []string) error {
		toUnload := []overview.Instance{}
		if all {
			toUnload = append(toUnload, view.Instances...)
		}
		for _, name := range names { // Resolve every name first, so that a typo unloads nothing.
			found, err := c.instancesNamed(ctx, view, name)
			if err != nil {
				return err
			}
			toUnload = append(toUnload, slices.DeleteFunc(found, among(toUnload))...)
		}
		if err := c.unload(ctx, toUnload); err != nil {
			return err
		} else if c.json {
			return c.out.JSON(toUnload)
		}
		for _, i := range toUnload {
			c.out.Line("unloaded %s (%s)", i.Model, shortID(view, i.ID))
		}
		return nil
	})
}

// instancesNamed also takes a path, an alias, a name of Ollama's, or a part of a loaded model's name.
func (c invocation) instancesNamed(ctx context.Context, view overview.Cluster, name string) ([]overview.Instance, error) {
	name, err := c.linked(view, name)
	if err != nil {
		return nil, err
	}
	meaning, _ := c.node.Resolve(ctx, name) // After an error, the name is taken as it is.
	if meaning.Alias != "" {
		name = string(meaning.Runs())
	}
	found, err := client.Instances(view, name)
	if !errors.Is(err, client.ErrNotLoaded) {
		return found, err
	}
	if found, unknown := client.Instances(view, string(meaning.ID)); unknown == nil {
		return found, nil
	}
	// The name of a model that is not loaded must not unload another, whose name is longer.
	if exact, _ := client.MatchModel(name, client.ModelIDs(view)); exact == "" {
		if model, ambiguous := client.MatchPart(name, client.ModelIDs(overview.Cluster{Instances: view.Instances})); ambiguous != nil {
			return nil, ambiguous
		} else if model != "" {
			return client.Instances(view, string(model))
		}
	}
	return nil, err
}

func among(instances []overview.Instance) func(overview.Instance) bool {
	return func(i overview.Instance) bool {
		return slices.ContainsFunc(instances, func(other overview.Instance) bool { return other.ID == i.ID })
	}
}

// unload waits until the instances are gone from the overview, so that the next command does not see them.
func (c invocation) unload(ctx context.Context, instances []overview.Instance) error {
	for _, i := range instances {
		if err := c.unloadOne(ctx, i.ID); err != nil {
			return err
		}
	}
	return c.node.Watch(ctx, func(view overview.Cluster) (bool, error) {
		return !slices.ContainsFunc(view.Instances, among(instances)), nil
	})
}

// unloadOne only warns if no disk can store the change, since "exo rm --force" is the way to free a full
// disk.
func (c invocation) unloadOne(ctx context.Context, id cluster.InstanceID) error {
	err := c.node.Unload(ctx, id)
	if client.HasStatus(err, http.StatusInsufficientStorage) {
		c.err.Line("exo: %v", err)
		return nil
	}
	return err
}
