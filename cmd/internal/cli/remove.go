package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"exo/cmd/internal/client"
	"exo/cmd/internal/local"
	"exo/cmd/internal/node"
	"exo/core/cluster"
	"exo/http/overview"
)

// A removal is the result of deleting one copy of a model.
type removal struct {
	Model cluster.ModelID `json:"model"`
	Node  cluster.NodeID  `json:"node"`
	Bytes int64           `json:"bytes"`
	// Outcome is deleted, read_only or failed.
	Outcome string `json:"outcome"`
	Error   string `json:"error"`
}

func removeCommand() *cobra.Command {
	var nodes []string
	var force bool
	command := &cobra.Command{
		Use: "rm MODEL...", Short: "Delete a model's files from every node", Args: oneOrMore("model"), SuggestFor: []string{"remove", "delete"},
		Long:              "Delete a model's files from every node.\n\nCopies in read-only directories and in Hugging Face's cache, and those of Ollama and LM Studio, are never changed.",
		Example:           "  exo rm SmolLM2-135M-Instruct\n  exo rm MODEL --node laptop --force",
		ValidArgsFunction: completeWith(anyNumber, clusterModels),
	}
	command.Flags().StringArrayVar(&nodes, "node", nil, "delete only from the node of this `NAME` (repeatable)")
	command.Flags().BoolVarP(&force, "force", "f", false, "first unload the instances that use the files")
	_ = command.RegisterFlagCompletionFunc("node", completeWith(anyNumber, nodeNames))
	return withClient(command, func(ctx context.Context, c invocation, names []string) error {
		if c.node == nil && len(nodes) > 0 {
			return c.noNode()
		}
		view, err := c.clusterOrDisk(ctx)
		if err != nil {
			return err
		}
		for i := range names {
			if names[i], err = c.toDelete(ctx, view, names[i]); err != nil {
				return err
			}
		}
		copies, err := copiesNamed(view, names, nodes)
		if err != nil {
			return err
		}
		if users := usersOf(view, copies); len(users) > 0 {
			if !force {
				return fmt.Errorf(`%s is loaded, and uses those files. Run "exo unload %s" first, or add --force`,
					users[0].Model, overview.ShellWord(shortID(view, users[0].ID)))
			} else if err := c.unload(ctx, users); err != nil {
				return err
			}
		}
		return c.remove(ctx, view, copies)
	})
}

// toDelete resolves a path, or a name of Ollama's. An alias is refused, since it may be all that the user means.
func (c invocation) toDelete(ctx context.Context, view overview.Cluster, name string) (string, error) {
	name, err := c.linked(view, name)
	if model, ambiguous := client.MatchModel(name, client.ModelIDs(view)); err != nil || model != "" || ambiguous != nil || c.node == nil {
		return name, err
	}
	switch meaning, _ := c.node.Resolve(ctx, name); { // After an error, the name is taken as it is.
	case meaning.Alias != "":
		return "", fmt.Errorf(`%s is an alias. Run "exo alias remove %[1]s", or for its model's files "exo rm %s"`, meaning.Alias, meaning.ID)
	case slices.Contains(client.ModelIDs(view), meaning.ID):
		return string(meaning.ID), nil
	}
	return name, nil
}

// copiesNamed accepts no partial model names, since a wrong deletion is slow to undo.
func copiesNamed(view overview.Cluster, names, nodeNames []string) ([]overview.Copy, error) {
	nodes, err := nodesNamed(view, nodeNames)
	if err != nil {
		return nil, err
	}
	copies := slices.DeleteFunc(slices.Clone(view.Copies), func(held overview.Copy) bool { return nodes != nil && !slices.Contains(nodes, held.Node) })
	held := client.ModelIDs(overview.Cluster{Copies: copies})
	var models []cluster.ModelID
	for _, name := range names {
		model, err := client.MatchModel(name, held)
		if err != nil {
			return nil, err
		} else if model == "" {
			return nil, fmt.Errorf(`there are no files of %q to delete.%s "exo models" lists what is where`, name, client.Suggest(name, held))
		}
		models = append(models, model)
	}
	return slices.DeleteFunc(copies, func(held overview.Copy) bool { return !slices.Contains(models, held.Model) }), nil
}

func usersOf(view overview.Cluster, copies []overview.Copy) []overview.Instance {
	return slices.DeleteFunc(slices.Clone(view.Instances), func(i overview.Instance) bool {
		return !slices.ContainsFunc(copies, func(held overview.Copy) bool {
			there := len(i.Shards) == 0 || slices.ContainsFunc(i.Shards, func(s overview.Shard) bool { return s.Node == held.Node })
			return !held.ReadOnly && there && (held.Model == i.Model || held.Model == i.Draft)
		})
	})
}

func (c invocation) remove(ctx context.Context, view overview.Cluster, copies []overview.Copy) (result error) {
	var removals []removal
	for _, held := range copies {
		r, node := removal{Model: held.Model, Node: held.Node, Bytes: held.Bytes, Outcome: "deleted"}, view.Name(held.Node)
		if held.ReadOnly {
			r.Outcome = "read_only"
			c.err.Line("kept %s on %s: %s is read-only to exo", held.Model, node, held.Directory)
		} else if err := c.deleteCopy(ctx, held); err != nil {
			r.Outcome, r.Error = "failed", err.Error()
			result = errors.Join(result, fmt.Errorf("cannot delete %s from %s: %w", held.Model, node, err))
		} else if !c.json {
			c.out.Line("deleted %s from %s (%s)", held.Model, node, overview.Size(held.Bytes))
		}
		removals = append(removals, r)
	}
	if !slices.ContainsFunc(copies, func(held overview.Copy) bool { return !held.ReadOnly }) {
		result = errors.New(`nothing was deleted: remove a read-only copy with its own program, such as "ollama rm", or by hand`)
	}
	if c.json {
		return errors.Join(result, c.out.JSON(removals))
	}
	return result
}

func (c invocation) deleteCopy(ctx context.Context, held overview.Copy) error {
	if c.node == nil {
		if local.Running(c.settings.PIDFile) {
			return errors.New("a node without an API runs here, and may be using the files. Stop it, or name another with --url")
		}
		return node.OpenModels(c.settings, nil).Delete(held.Model)
	}
	return client.Retry(ctx, http.StatusConflict, func() error { return c.node.DeleteFiles(ctx, held.Node, held.Model) })
}
