package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"exo/cmd/internal/screen"
	"exo/http/overview"
)

// shortestRequestID keeps a slip of the finger from cancelling whichever request begins with it.
const shortestRequestID = 4

func psCommand() *cobra.Command {
	return withCluster(&cobra.Command{
		Use: "ps", Short: "List the loaded models, and the requests in flight on every node", Args: cobra.NoArgs, SuggestFor: []string{"top", "requests"},
		Long:    "List the loaded models, and the requests in flight on every node.\n\nA key with the role \"use\" sees only its own requests.",
		Example: "  exo ps\n  exo ps --json | jq '.requests[] | select(.age_seconds > 600)'", ValidArgsFunction: cobra.NoFileCompletions,
	}, func(ctx context.Context, c invocation, view overview.Cluster, _ []string) error {
		running, err := c.node.Requests(ctx)
		if err != nil {
			return err
		} else if c.json {
			return c.out.JSON(map[string]any{"instances": view.Instances, "requests": running.Requests, "silent": running.Silent})
		}
		if len(view.Instances) == 0 {
			c.out.Line("No model is loaded.")
		} else {
			c.out.Table(screen.Row{"MODEL", "ID", "STATE", "NODES", "MEMORY", "CONTEXT", "UNLOADS"}, instanceRows(view))
		}
		if len(running.Requests) > 0 {
			c.out.Line("")
			c.out.Table(screen.Row{"REQUEST", "MODEL", "KEY", "NODE", "STATE", "AGE", "PROMPT", "ANSWER"}, requestRows(view, running.Requests))
		}
		for _, node := range running.Silent {
			c.err.Line("exo: %s does not answer, so its requests are not listed", view.Name(node))
		}
		return nil
	})
}

func instanceRows(view overview.Cluster) (rows []screen.Row) {
	for _, i := range view.Instances {
		var nodes []string
		var bytes int64
		for _, shard := range i.Shards {
			nodes, bytes = append(nodes, view.Name(shard.Node)), bytes+shard.Bytes
		}
		unloads := "never"
		if i.ExpiresInSeconds != nil {
			unloads = "in " + overview.Duration(seconds(float64(max(*i.ExpiresInSeconds, 1))))
		} else if i.OnDemand {
			unloads = "for its memory"
		}
		rows = append(rows, screen.Row{
			screen.Bold.Of(i.Model), shortID(view, i.ID), stateStyles[i.State].Of(i.State), strings.Join(nodes, ", "), overview.Size(bytes), i.ContextLimit, unloads,
		})
	}
	return rows
}

func requestRows(view overview.Cluster, requests []overview.Request) (rows []screen.Row) {
	for _, r := range requests {
		if r.Key == "" {
			r.Key = "-"
		}
		rows = append(rows, screen.Row{
			fmt.Sprintf("%.8s", r.ID), overview.ShortName(r.Model), r.Key, view.Name(r.Node), r.State, overview.Duration(seconds(r.AgeSeconds)), r.PromptTokens, r.Tokens,
		})
	}
	return rows
}

func cancelCommand() *cobra.Command {
	return withCluster(&cobra.Command{
		Use: "cancel REQUEST...", Short: "End requests, whichever node accepted them", Args: oneOrMore("request's id"), SuggestFor: []string{"abort"},
		Long:    "End requests, whichever node accepted them.\n\nREQUEST is the id of a reply, or the start of one that \"exo ps\" shows.",
		Example: "  exo cancel 3f2a9c1e", ValidArgsFunction: cobra.NoFileCompletions,
	}, func(ctx context.Context, c invocation, _ overview.Cluster, ids []string) (failed error) {
		running, err := c.node.Requests(ctx)
		if err != nil {
			return err
		}
		cancelled := []string{}
		for _, id := range ids {
			found := slices.DeleteFunc(slices.Clone(running.Requests), func(r overview.Request) bool {
				return len(id) < shortestRequestID || !strings.HasPrefix(string(r.ID), strings.ToLower(id))
			})
			if len(found) == 1 {
				id = string(found[0].ID)
			}
			if len(found) > 1 {
				failed = errors.Join(failed, fmt.Errorf(`%d requests begin with %q: "exo ps --json" has their whole ids`, len(found), id))
			} else if err := c.node.Cancel(ctx, id); err != nil {
				failed = errors.Join(failed, err)
			} else if cancelled = append(cancelled, id); !c.json {
				c.out.Line("cancelled %s", id)
			}
		}
		if c.json {
			return errors.Join(failed, c.out.JSON(cancelled))
		}
		return failed
	})
}

// inUse reports whether an instance has requests. The overview's counts lag by up to a second, so the nodes
// are asked whether a model that looks busy still is.
func (c invocation) inUse(ctx context.Context, i overview.Instance) bool {
	if i.Running+i.Waiting == 0 {
		return false
	}
	running, err := c.node.Requests(ctx)
	return err != nil || len(running.Silent) > 0 || slices.ContainsFunc(running.Requests, func(r overview.Request) bool { return r.Model == i.Model })
}
