package cli

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"exo/cmd/internal/client"
	"exo/http/overview"
)

const (
	// maxLogLines is the API's limit for one call.
	maxLogLines    = 1000
	followInterval = 500 * time.Millisecond
)

func logsCommand() *cobra.Command {
	var lines int
	var follow bool
	command := &cobra.Command{
		Use: "logs [NODE]", Short: "Print the last lines of a node's log", Args: cobra.MaximumNArgs(1), SuggestFor: []string{"log", "tail"},
		Long:    "Print the last lines of a node's log, since its start.\n\nNODE is a name or the start of an id. The default is the node that is asked.",
		Example: "  exo logs\n  exo logs mini --follow", ValidArgsFunction: completeWith(1, nodeNames),
	}
	command.Flags().IntVarP(&lines, "lines", "n", 100, "begin with the last `N` lines, up to 1000")
	command.Flags().BoolVarP(&follow, "follow", "f", false, "go on with new lines, through restarts of the node too")
	return withCluster(command, func(ctx context.Context, c invocation, view overview.Cluster, args []string) (err error) {
		if lines < 0 || lines > maxLogLines {
			return usageError{fmt.Errorf("--lines must be from 0 to %d, not %d", maxLogLines, lines)}
		}
		node := view.Self
		if len(args) > 0 {
			if node, err = client.Node(view, args[0]); err != nil {
				return err
			}
		}
		log, err := c.node.Log(ctx, node, "", lines)
		if err != nil {
			return err
		}
		if err := c.showLog(log); err != nil || !follow {
			return err
		}
		return c.followLog(ctx, log.Cursor, func(cursor string) (overview.Log, error) { return c.node.Log(ctx, node, cursor, maxLogLines) })
	})
}

func (c invocation) showLog(log overview.Log) error {
	if c.json {
		return c.out.JSON(log)
	}
	for _, line := range log.Lines {
		c.out.Line("%s", line)
	}
	return nil
}

// followLog waits out a node that is away, and says so once.
func (c invocation) followLog(ctx context.Context, cursor string, read func(cursor string) (overview.Log, error)) error {
	for away := false; ; {
		log, err := read(cursor)
		switch {
		case ctx.Err() != nil || client.HasStatus(err, http.StatusUnauthorized) || client.HasStatus(err, http.StatusForbidden):
			return err
		case err != nil && !away:
			c.err.Line("exo: %v. Waiting for it", err)
		case len(log.Lines) > 0:
			if cursor, err = log.Cursor, c.showLog(log); err != nil {
				return err
			}
		}
		if away = err != nil; len(log.Lines) < maxLogLines {
			if err := client.Sleep(ctx, followInterval); err != nil {
				return err
			}
		}
	}
}
