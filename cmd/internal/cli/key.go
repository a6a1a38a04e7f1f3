package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"exo/cmd/internal/settings"
	"exo/cmd/internal/trust"
)

var errNoKey = errors.New(`this node has no cluster key; "exo key create" makes one, and "exo api-key create NAME" a key for one caller`)

func keyCommand() *cobra.Command {
	key := &cobra.Command{
		Use: "key", Short: "Show or change the cluster key, which admits nodes with no invitation", Args: noCommand, RunE: withSettings(describeKey),
		Long: "Any node that has the cluster key joins, which suits fleets and containers. Every caller then needs an API key,\n" +
			"on this computer too: a named one, or the one that is derived from the cluster key.\n\n" +
			"With no command, this shows both.",
		Example: `  exo key create                            on the first node
  exo key show | ssh studio exo key set     for each of the others
  export OPENAI_API_KEY=$(exo key show --api)`,
	}
	create := &cobra.Command{Use: "create", Short: "Make a random key, and print it", Args: cobra.NoArgs, RunE: withSettings(createKey)}
	create.Flags().Bool("replace", false, "replace the key that this node has")
	show := &cobra.Command{Use: "show", Short: "Print the cluster key", Args: cobra.NoArgs, RunE: withSettings(showKey)}
	show.Flags().Bool("api", false, "print the API key instead")
	key.AddCommand(create, show,
		&cobra.Command{Use: "set [KEY]", Short: "Use a cluster's key, read from standard input if none is given", Args: cobra.MaximumNArgs(1), RunE: withSettings(setKey)},
		&cobra.Command{Use: "remove", Short: "Delete the cluster key from this node", Args: cobra.NoArgs, RunE: withSettings(removeKey)})
	return key
}

func describeKey(command *cobra.Command, s settings.Settings, _ []string) error {
	key, err := trust.LoadKey(s.ClusterKey)
	if key != nil {
		fmt.Fprintf(command.OutOrStdout(), "Cluster key, for other nodes:  %s\nAPI key, for clients:          %s\n", key.Reveal(), key.API())
	} else if err == nil {
		fmt.Fprintln(command.OutOrStdout(), errNoKey)
	}
	return err
}

func showKey(command *cobra.Command, s settings.Settings, _ []string) error {
	key, err := trust.LoadKey(s.ClusterKey)
	if key == nil {
		return cmp.Or(err, errNoKey)
	}
	text := key.Reveal()
	if api, _ := command.Flags().GetBool("api"); api {
		text = key.API()
	}
	fmt.Fprintln(command.OutOrStdout(), text)
	return nil
}

func createKey(command *cobra.Command, s settings.Settings, _ []string) error {
	replace, _ := command.Flags().GetBool("replace")
	if _, err := os.Lstat(s.ClusterKey); err == nil && !replace {
		return errors.New("this node has a key already; --replace makes another, which its cluster and clients do not have")
	}
	key := trust.NewKey()
	if err := key.Save(s.ClusterKey); err != nil {
		return err
	}
	fmt.Fprintln(command.OutOrStdout(), key.Reveal())
	reportChange(command, `Give this key to "exo key set" on every other node. "exo key show --api" prints the one for clients.`)
	return nil
}

func setKey(command *cobra.Command, s settings.Settings, args []string) error {
	in := command.InOrStdin()
	if len(args) > 0 {
		in = strings.NewReader(args[0])
	} else if file, ok := in.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		command.PrintErr("Cluster key: ")
		typed, err := term.ReadPassword(int(file.Fd()))
		if command.PrintErrln(); err != nil {
			return err
		}
		in = strings.NewReader(string(typed))
	}
	key, err := trust.ReadKey(in)
	if err != nil {
		return fmt.Errorf("cannot use that key: %w", err)
	}
	if err := key.Save(s.ClusterKey); err != nil {
		return err
	}
	reportChange(command, "The key is set.")
	return nil
}

func removeKey(command *cobra.Command, s settings.Settings, _ []string) error {
	if err := os.Remove(s.ClusterKey); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	reportChange(command, "This node has no key on disk. Without one, its cluster is the nodes that were invited.")
	return nil
}

func reportChange(command *cobra.Command, text string) {
	command.PrintErrln(text)
	if os.Getenv(trust.KeyVariable) != "" {
		command.PrintErrln(trust.KeyVariable + " is set, and wins over what is on disk.")
	} else {
		command.PrintErrln("A node that is running keeps what it had until it is restarted.")
	}
}
