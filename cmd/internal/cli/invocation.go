package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"exo/cmd/internal/client"
	"exo/cmd/internal/local"
	"exo/cmd/internal/screen"
	"exo/cmd/internal/settings"
	"exo/core/cluster"
	"exo/http/overview"
)

// An invocation is one run of a command that talks to a node.
type invocation struct {
	command  *cobra.Command
	settings settings.Settings
	// node is nil if no node runs here and neither --url nor EXO_URL is set.
	node     *client.Client
	out, err *screen.Screen
	json     bool
}

func addNodeFlags(command *cobra.Command) {
	command.Flags().SortFlags = false
	command.Flags().String("url", "", "ask the node at this `URL`, with the key in EXO_API_KEY (default: EXO_URL, or this computer's node)")
	command.Flags().Bool("json", false, "print the result as JSON")
}

// withClient sets up a command that also works without a node.
func withClient(command *cobra.Command, run func(context.Context, invocation, []string) error) *cobra.Command {
	addNodeFlags(command)
	command.RunE = withSettings(func(command *cobra.Command, s settings.Settings, args []string) error {
		c, err := newInvocation(command, s)
		if err != nil {
			return err
		}
		return run(command.Context(), c, args)
	})
	return command
}

// withCluster sets up a command that needs a node, and passes it the cluster's overview.
func withCluster(command *cobra.Command, run func(context.Context, invocation, overview.Cluster, []string) error) *cobra.Command {
	return withClient(command, func(ctx context.Context, c invocation, args []string) error {
		view, err := c.cluster(ctx)
		if err != nil {
			return err
		}
		return run(ctx, c, view, args)
	})
}

func newInvocation(command *cobra.Command, s settings.Settings) (c invocation, err error) {
	c = invocation{command: command, settings: s, out: screen.New(command.OutOrStdout()), err: screen.New(command.ErrOrStderr())}
	c.json, _ = command.Flags().GetBool("json")
	named, _ := command.Flags().GetString("url")
	c.node, err = findNode(s, named)
	return c, err
}

// findNode returns a client for the named node, or else the local one. Only the local node gets the key on
// disk.
func findNode(s settings.Settings, named string) (*client.Client, error) {
	source := "--url"
	if named == "" {
		named, source = strings.TrimSpace(os.Getenv("EXO_URL")), "EXO_URL"
	}
	if named != "" {
		url, err := client.ParseURL(named)
		if err != nil {
			return nil, usageError{fmt.Errorf("%s %w", source, err)}
		}
		return client.New(url, strings.TrimSpace(os.Getenv("EXO_API_KEY")), false), nil
	}
	return local.Client(s.Paths)
}

func (c invocation) cluster(ctx context.Context) (overview.Cluster, error) {
	if c.node == nil {
		return overview.Cluster{}, c.noNode()
	}
	return c.node.Cluster(ctx)
}

// noNode returns the error for a missing node.
func (c invocation) noNode() error {
	if local.Running(c.settings.PIDFile) {
		return client.ErrNoAPI
	}
	return client.ErrNoNode
}

// interruptible returns a context that a signal cancels, so the caller can clean up. A second signal ends
// the process.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

func nodesNamed(view overview.Cluster, names []string) (ids []cluster.NodeID, _ error) {
	for _, name := range names {
		id, err := client.Node(view, name)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// shortID returns a prefix of an instance's id that "exo unload" accepts.
func shortID(view overview.Cluster, id cluster.InstanceID) string {
	short := string(id[:min(len(id), 8)])
	if found, err := client.Instances(view, short); err != nil || found[0].ID != id {
		return string(id)
	}
	return short
}

func speed(tokensPerSecond float64) string {
	if tokensPerSecond <= 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f tok/s", tokensPerSecond)
}
