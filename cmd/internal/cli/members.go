package cli

import (
	"context"

	"github.com/spf13/cobra"

	"exo/cmd/internal/client"
	"exo/cmd/internal/screen"
	"exo/http/overview"
)

func membersCommand() *cobra.Command {
	members := withCluster(&cobra.Command{
		Use: "members", Short: "List the computers of this cluster, running or not", Args: noCommand,
		Example: "  exo members\n  exo members remove laptop",
	}, listMembers)
	members.AddCommand(withCluster(&cobra.Command{
		Use: "remove NODE", Short: "Shut a member out for good", Aliases: []string{"rm"}, Args: cobra.ExactArgs(1),
		Long: "Shut a member out for good, whether or not it is running.\n\n" +
			"Members that are off or cut off do so when they next meet one that knows. NODE is a name or the start of an id.",
		ValidArgsFunction: cobra.NoFileCompletions,
	}, removeMember))
	return members
}

func listMembers(_ context.Context, c invocation, view overview.Cluster, _ []string) error {
	if c.json {
		return c.out.JSON(view.Members)
	}
	var rows []screen.Row
	for _, m := range view.Members {
		state := screen.Dim.Of("offline")
		if m.Online {
			state = screen.Green.Of("online")
		}
		rows = append(rows, screen.Row{screen.Bold.Of(m.Name), m.ID.Short(), state, m.Reason()})
	}
	c.out.Table(screen.Row{"MEMBER", "ID", "STATE", "ADMITTED BY"}, rows)
	return nil
}

func removeMember(ctx context.Context, c invocation, view overview.Cluster, args []string) error {
	member, err := client.Member(view, args[0])
	if err != nil {
		return err
	}
	if err := c.node.RemoveMember(ctx, member.ID); err != nil {
		return err
	} else if c.json {
		return c.out.JSON(member)
	}
	c.out.Line("removed %s (%s)", member.Name, member.ID.Short())
	if member.Keyed {
		c.err.Line(`It has the cluster key, with which it could come back as a new node. Replace that with "exo key create --replace" and "exo key set".`)
	}
	c.err.Line(`If programs on it had API keys, end those with "exo api-key revoke NAME".`)
	return nil
}
