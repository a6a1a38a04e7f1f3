package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"exo/cmd/internal/client"
	"exo/cmd/internal/local"
	"exo/cmd/internal/node"
	"exo/cmd/internal/screen"
	"exo/cmd/internal/settings"
	"exo/core/cluster"
	"exo/http/overview"
	"exo/transport"
)

func inviteCommand() *cobra.Command {
	return withCluster(&cobra.Command{
		Use: "invite", Short: "Print a code with which another computer joins this cluster", Args: cobra.NoArgs, SuggestFor: []string{"pair", "add"},
		Long: "Print a code with which another computer joins this cluster.\n\n" +
			"It works once, for ten minutes, and ends after five wrong tries. A new code ends the one before.",
		Example: "  exo invite\n  ssh studio exo join $(exo invite)", ValidArgsFunction: cobra.NoFileCompletions,
	}, func(ctx context.Context, c invocation, _ overview.Cluster, _ []string) error {
		invitation, err := c.node.Invite(ctx)
		if err != nil {
			return err
		} else if c.json {
			return c.out.JSON(invitation)
		}
		c.out.Line("%s", invitation.Code)
		c.err.Line("On the other computer, within %s:\n  %v", overview.Duration(seconds(invitation.ExpiresInSeconds)), screen.Bold.Of("exo join "+invitation.Code))
		return nil
	})
}

func joinCommand() *cobra.Command {
	var flags settings.Flags
	var merge bool
	command := &cobra.Command{
		Use: "join CODE", Short: `Join the cluster that gave a code with "exo invite"`, ValidArgsFunction: cobra.NoFileCompletions,
		Long: "Join the cluster that gave a code with \"exo invite\".\n\n" +
			"If a node runs here, it joins, and this returns. If none does, this starts one and goes on as \"exo run\" does, with\n" +
			"the same flags. Either way the node stays a member over restarts.",
		Example: "  exo join 123-456-789\n  exo join 123-456-789 --peer 192.168.1.20:52414   where multicast does not reach",
		RunE: func(command *cobra.Command, args []string) error {
			code, err := transport.ParseCode(strings.Join(args, " "))
			if err != nil {
				return err
			}
			restartArgs := nodeArguments(command.Flags(), nil) // A code works only once.
			s, err := flags.Resolve()
			if err != nil {
				return err
			}
			c, err := newInvocation(command, s)
			if err != nil {
				return runError{err}
			}
			if c.node == nil && !local.Running(s.PIDFile) {
				return serve(s, restartArgs, func(ctx context.Context, running *node.Node) error {
					return c.reportJoin(running.Join(ctx, string(code), s.Peers, merge))
				})
			}
			return atRunTime(c.joinRunning(command.Context(), code, merge))
		},
	}
	takeNodeFlags(command, &flags)
	peer := command.Flags().Lookup("peer")
	peer.Hidden, peer.Usage = false, "look for the inviter at `HOST:PORT` too, now and after restarts"
	command.Flags().BoolVar(&merge, "merge", false, "if this node is in a cluster already, make one cluster of both")
	addNodeFlags(command)
	return command
}

func (c invocation) joinRunning(ctx context.Context, code transport.Code, merge bool) error {
	if c.node == nil {
		return errors.New(`the node that runs here has no API: stop it, and run "exo join CODE --no-api"`)
	}
	var unused []string
	c.command.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Hidden {
			unused = append(unused, "--"+flag.Name)
		}
	})
	if len(unused) > 0 {
		c.err.Line("A node is running already, so it keeps its own settings in place of %s.", strings.Join(unused, ", "))
	}
	return c.reportJoin(c.node.Join(ctx, string(code), c.settings.Peers, merge))
}

func (c invocation) reportJoin(inviter overview.Neighbour, err error) error {
	statusErr, _ := errors.AsType[*cluster.StatusError](err)
	switch {
	case client.HasStatus(err, http.StatusConflict) || (statusErr != nil && statusErr.Code == cluster.Conflict):
		return fmt.Errorf(`%w. --merge does that. To leave them instead, stop this node and delete %s`, err, c.settings.Identity)
	case err != nil:
		return err
	case c.json:
		return c.out.JSON(inviter)
	}
	c.out.Line("joined the cluster of %s", inviter.Name)
	return nil
}
