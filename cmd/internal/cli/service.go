package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"exo/cmd/internal/local"
	"exo/cmd/internal/screen"
	"exo/cmd/internal/service"
	"exo/cmd/internal/settings"
	"exo/cmd/internal/trust"
	"exo/storage/models"
)

func serviceCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "service", Short: "Keep a node running in the background, with systemd or launchd", Args: noCommand, SuggestFor: []string{"install", "daemon"},
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
		Example: `  exo service install
  exo service install --peer 192.168.1.20:52414 HuggingFaceTB/SmolLM2-135M-Instruct
  sudo exo service install --system
  exo service uninstall`,
	}
	command.AddCommand(installCommand(), removeServiceCommand())
	return command
}

const systemHelp = "use the system's service, which starts with the computer (needs root)"

func installCommand() *cobra.Command {
	var flags settings.Flags
	var system, dryRun bool
	command := &cobra.Command{
		Use: "install [MODEL...]", Short: "Install and start the service, or change its flags", Args: modelsOrFolders,
		Long:    "Install and start the service, or change its flags.\n\nIt runs \"exo run\" with the same models, flags and EXO_ variables as this command.",
		Example: "  exo service install --no-worker --api-port 8080\n  exo service install --print",
		RunE: func(command *cobra.Command, wanted []string) error {
			args := nodeArguments(command.Flags(), wanted) // Before Resolve merges config.toml, which the service reads for itself at each start.
			s, err := flags.Resolve(wanted...)
			switch {
			case err != nil:
				return err
			case s.LegacyDaemon:
				return errors.New("a service cannot have --legacy-daemon: its manager keeps it in the background")
			case s.Draft != "" && len(s.Models) != 1:
				return errDraft
			case s.KVBits != 0 && len(s.Models) == 0:
				return errKVBits
			}
			return atRunTime(install(command, s, args, system, dryRun))
		},
	}
	takeNodeFlags(command, &flags)
	command.Flags().BoolVar(&system, "system", false, systemHelp)
	command.Flags().BoolVar(&dryRun, "print", false, "print the service's file, and change nothing")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "the same as --print")
	return command
}

// nodeArguments returns the arguments of an equivalent "exo run", with absolute paths.
func nodeArguments(flags *pflag.FlagSet, wanted []string) []string {
	anchor := func(name string) string {
		if absolute, err := filepath.Abs(name); err == nil && models.IsPath(name) && !strings.HasPrefix(name, "~") {
			return absolute
		}
		return name
	}
	args := []string{"run"}
	flags.Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		} else if flag.Name == "draft" {
			values[0] = anchor(values[0])
		}
		for _, value := range values {
			if absolute, err := filepath.Abs(value); err == nil && value != "" && value[0] != '~' && slices.Contains(settings.FileFlags, flag.Name) {
				value = absolute
			}
			if flag.Hidden { // Visible flags belong to this command, not to the node.
				args = append(args, "--"+flag.Name+"="+value)
			}
		}
	})
	for _, name := range wanted {
		args = append(args, anchor(name))
	}
	return args
}

// program returns exo's path, preferring the one on PATH: a package upgrade may move that link's target.
func program() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	if named, err := exec.LookPath("exo"); err == nil && filepath.IsAbs(named) {
		a, _ := os.Stat(self)
		if b, _ := os.Stat(named); os.SameFile(a, b) {
			return named, nil
		}
	}
	return self, nil
}

func install(command *cobra.Command, s settings.Settings, args []string, system, dryRun bool) error {
	manager, err := service.Find(runtime.GOOS, system)
	if err != nil {
		return err
	}
	self, err := program()
	if err != nil {
		return err
	}
	variables, withheld := service.Environment()
	if slices.Contains(withheld, trust.KeyVariable) {
		return fmt.Errorf(`%s is not written into a service's file, so the node would run without it. Store the key with "exo key set", and unset the variable`, trust.KeyVariable)
	}
	node := service.Node{Command: append([]string{self}, args...), Environment: variables}
	if system {
		current, err := user.Current()
		if err != nil {
			return err
		}
		node.User = cmp.Or(os.Getenv("SUDO_USER"), current.Username)
		// The node finds its folders by HOME, which launchd does not promise a daemon.
		if owner, err := user.Lookup(node.User); err == nil && runtime.GOOS == "darwin" {
			node.Environment = append(node.Environment, "HOME="+owner.HomeDir)
		}
	}
	stderr := screen.New(command.ErrOrStderr())
	if len(withheld) > 0 {
		stderr.Line("The service does not get %s, since others can read its file.", strings.Join(withheld, " or "))
	}
	if dryRun {
		text, err := manager.Describe(node)
		fmt.Fprint(command.OutOrStdout(), text)
		return err
	}
	if local.Running(s.PIDFile) && !manager.Installed() {
		return errors.New("a node is running already, and the service could not start beside it. Stop that one first")
	}
	if err := manager.Install(command.Context(), node); err != nil {
		return err
	}
	screen.New(command.OutOrStdout()).Line("installed and started %s", manager.File)
	for _, hint := range append(manager.Hints, `"exo status" shows its cluster.`) {
		stderr.Line("%s", hint)
	}
	return nil
}

func removeServiceCommand() *cobra.Command {
	var system bool
	command := &cobra.Command{
		Use: "uninstall", Short: "Stop and remove the service; models and keys stay", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			manager, err := service.Find(runtime.GOOS, system)
			if err != nil {
				return runError{err}
			}
			if !manager.Installed() {
				screen.New(command.ErrOrStderr()).Line("There is no service at %s.", manager.File)
				return nil
			}
			if err := manager.Uninstall(command.Context()); err != nil {
				return runError{err}
			}
			screen.New(command.OutOrStdout()).Line("stopped and removed %s", manager.File)
			return nil
		},
	}
	command.Flags().BoolVar(&system, "system", false, systemHelp)
	return command
}
