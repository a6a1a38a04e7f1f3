package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/skip2/go-qrcode"
	"github.com/spf13/cobra"

	"exo/cmd/internal/screen"
	"exo/core/cluster"
	"exo/http/overview"
)

func apiKeyCommand() *cobra.Command {
	keys := withCluster(&cobra.Command{
		Use: "api-key", Short: "List, make and revoke the keys with which other computers call", Aliases: []string{"api-keys"}, Args: noCommand,
		Long: "List, make and revoke the keys with which other computers call.\n\nA key is valid on every node. With no command, this lists them.",
		Example: `  export OPENAI_API_KEY=$(exo api-key create editor)
  exo api-key create phone --qr
  exo api-key revoke phone`,
	}, listKeys)
	keys.AddCommand(
		createKeyCommand(),
		withCluster(&cobra.Command{Use: "list", Short: "List the keys", Aliases: []string{"ls"}, Args: cobra.NoArgs}, listKeys),
		withCluster(&cobra.Command{
			Use: "revoke NAME", Short: "End a key and its requests, on every node", Aliases: []string{"remove", "rm"}, Args: cobra.ExactArgs(1),
			ValidArgsFunction: cobra.NoFileCompletions,
		}, revokeKey))
	return keys
}

func createKeyCommand() *cobra.Command {
	var key overview.Key
	var role string
	var qr bool
	command := withCluster(&cobra.Command{
		Use: "create NAME", Short: "Make a key, and print it this once", Aliases: []string{"add"}, Args: cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(ctx context.Context, c invocation, _ overview.Cluster, args []string) error {
		key.Name, key.Role = args[0], cluster.Role(strings.ToLower(role))
		made, err := c.node.CreateKey(ctx, key)
		if err != nil {
			return err
		} else if c.json {
			return c.out.JSON(made)
		}
		c.out.Line("%s", made.Secret)
		c.err.Line("This is the only time that the key %s is shown.", made.Name)
		if qr {
			return c.showSignIn(made.SignInURL)
		}
		return nil
	})
	command.Flags().StringVar(&role, "role", string(cluster.RoleUse), "the key's `ROLE`: use to ask models, or manage to change the cluster too")
	command.Flags().IntVar(&key.MaxConcurrent, "max-concurrent", 0, "allow at most `N` requests at a time, on all nodes together (default: any)")
	command.Flags().BoolVar(&qr, "qr", false, "also show a QR code that signs a phone in to the dashboard")
	return command
}

func (c invocation) showSignIn(url string) error {
	if url == "" {
		c.err.Line("There is no QR code, since only this computer can reach the node.")
		return nil
	}
	code, err := qrcode.New(url, qrcode.Low)
	if err == nil {
		fmt.Fprint(c.command.ErrOrStderr(), code.ToSmallString(false))
		c.err.Line("%s", url)
	}
	return err
}

func listKeys(ctx context.Context, c invocation, _ overview.Cluster, _ []string) error {
	keys, err := c.node.Keys(ctx)
	if err != nil {
		return err
	}
	var rows []screen.Row
	for _, key := range keys {
		limit := "any"
		if key.MaxConcurrent > 0 {
			limit = strconv.Itoa(key.MaxConcurrent)
		}
		rows = append(rows, screen.Row{screen.Bold.Of(key.Name), key.Role, limit})
	}
	return c.list(keys, screen.Row{"KEY", "ROLE", "CONCURRENT REQUESTS"}, rows, `There are no named keys. "exo api-key create NAME" makes one.`)
}

func revokeKey(ctx context.Context, c invocation, _ overview.Cluster, args []string) error {
	if err := c.node.RevokeKey(ctx, args[0]); err != nil {
		return err
	} else if c.json {
		return c.out.JSON(map[string]string{"name": args[0]})
	}
	c.out.Line("revoked %s", args[0])
	return nil
}
