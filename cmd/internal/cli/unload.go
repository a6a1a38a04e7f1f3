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
		ValidArgsFunction: completing(anyNumber, instanceNames),
	}
	command.Flags().BoolVar(&all, "all", false, "unload every instance")
	return asking(command, func(ctx context.Context, c call, view overview.Cluster, names []string) error {
		doomed := []overview.Instance{}
		if all {
			doomed = append(doomed, view.Instances...)
		}
		for _, name := range names { // All are found first, so that a slip unloads nothing.
			found, err := client.Instances(view, name)
			if err != nil {
				return err
			}
			doomed = append(doomed, slices.DeleteFunc(found, among(doomed))...)
		}
		if err := c.unload(ctx, doomed); err != nil {
			return err
		} else if c.json {
			return c.out.JSON(doomed)
		}
		for _, i := range doomed {
			c.out.Line("unloaded %s (%s)", i.Model, shortID(view, i.ID))
		}
		return nil
	})
}

func among(instances []overview.Instance) func(overview.Instance) bool {
	return func(i overview.Instance) bool {
		return slices.ContainsFunc(instances, func(other overview.Instance) bool { return other.ID == i.ID })
	}
}

// unload returns once the node shows the instances no more, so that the next command does not either.
func (c call) unload(ctx context.Context, instances []overview.Instance) error {
	for _, i := range instances {
		if err := c.unloadOne(ctx, i.ID); err != nil {
			return err
		}
	}
	return c.node.Watch(ctx, func(view overview.Cluster) (bool, error) {
		return !slices.ContainsFunc(view.Instances, among(instances)), nil
	})
}

// unloadOne goes on where no disk can store the change, since "exo rm --force" is how one is freed.
func (c call) unloadOne(ctx context.Context, id cluster.InstanceID) error {
	err := c.node.Unload(ctx, id)
	if client.Refused(err, http.StatusInsufficientStorage) {
		c.err.Line("exo: %v", err)
		return nil
	}
	return err
}
