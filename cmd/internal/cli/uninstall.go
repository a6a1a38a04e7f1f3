package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"exo/cmd/internal/node"
	"exo/cmd/internal/screen"
	"exo/cmd/internal/service"
	"exo/cmd/internal/settings"
	"exo/cmd/internal/uninstall"
	"exo/native/ports"
)

type uninstallFlags struct{ yes, deleteModels, keepModels, dryRun bool }

func uninstallCommand(find func(*cobra.Command, settings.Settings) (uninstall.Installation, error)) *cobra.Command {
	var flags uninstallFlags
	command := &cobra.Command{
		Use: "uninstall", Short: "Remove the service, the login item and the engine, and ask about the models", Args: cobra.NoArgs,
		Long: "Remove the service, the login item and the engine, and ask about the models.\n\n" +
			"It deletes only what exo made, and then says what is left: keys, the cluster's state and the program.",
		Example: "  exo uninstall\n  exo uninstall --yes --delete-models", ValidArgsFunction: cobra.NoFileCompletions,
		RunE: withSettings(func(command *cobra.Command, s settings.Settings, _ []string) error {
			installation, err := find(command, s)
			if err != nil {
				return err
			}
			return flags.run(command, installation)
		}),
	}
	command.Flags().BoolVarP(&flags.yes, "yes", "y", false, "ask nothing; the models stay unless --delete-models is given")
	command.Flags().BoolVar(&flags.deleteModels, "delete-models", false, "delete the models that exo downloaded")
	command.Flags().BoolVar(&flags.keepModels, "keep-models", false, "keep them")
	command.Flags().BoolVar(&flags.dryRun, "dry-run", false, "say what would be removed, and change nothing")
	command.MarkFlagsMutuallyExclusive("delete-models", "keep-models")
	return command
}

func findInstallation(command *cobra.Command, s settings.Settings) (i uninstall.Installation, err error) {
	users, usersErr := service.Find(runtime.GOOS, false)
	systems, systemsErr := service.Find(runtime.GOOS, true)
	login, loginErr := service.FindLoginItem(runtime.GOOS)
	self, selfErr := program()
	i = uninstall.Installation{
		Paths: s.Paths, Login: login, Models: node.OpenModels(s, nil), Program: self, IsRoot: os.Geteuid() == 0,
		Services: []uninstall.Service{{Manager: users, Name: "the service"}, {Manager: systems, Name: "the system's service", AsRoot: "service uninstall --system"}},
	}
	if runtime.GOOS == "darwin" && service.RDMA("").Installed() {
		var found ports.Ports
		err = found.Refresh(command.Context())
		_, restore := found.RDMAScripts()
		i.Services = append(i.Services, uninstall.Service{Manager: service.RDMA(restore), Name: "the RDMA daemon", AsRoot: "rdma --undo"})
	}
	return i, errors.Join(err, usersErr, systemsErr, loginErr, selfErr)
}

func (f uninstallFlags) run(command *cobra.Command, i uninstall.Installation) error {
	out, notes := screen.New(command.OutOrStdout()), screen.New(command.ErrOrStderr())
	parts, err := i.Plan()
	if err != nil {
		return err
	}
	if f.dryRun {
		f.showPlan(out, parts, i.Downloads())
		return nil
	}
	if err := i.CheckStopped(); err != nil {
		return err
	}
	if !f.yes {
		f.showPlan(notes, parts, i.Downloads())
		if f.deleteModels, err = f.ask(command, len(parts) > 0, i.Downloads() != ""); err != nil {
			return err
		}
	}
	if err := i.Remove(command.Context(), f.deleteModels, func(part string) { out.Line("removed %s", part) }); err != nil {
		return err
	}
	out.Line("What is left, and how to remove it:")
	for _, left := range i.Leftovers() {
		out.Line("  %s\n    %s", left.What, left.How)
	}
	if user := os.Getenv("SUDO_USER"); user != "" && i.IsRoot {
		notes.Line(`For what belongs to %s, run "exo uninstall" again without sudo.`, user)
	}
	return nil
}

func (f uninstallFlags) showPlan(to *screen.Screen, parts []string, downloads string) {
	if f.deleteModels && downloads != "" {
		parts = append(parts, downloads)
	}
	if len(parts) == 0 {
		to.Line("There is no service, login item or engine to remove.")
	} else {
		to.Line("This removes:")
	}
	for _, part := range parts {
		to.Line("  %s", part)
	}
	if !f.deleteModels && downloads != "" {
		to.Line("exo has %s.", downloads)
	}
}

// ask has every answer before anything is removed.
func (f uninstallFlags) ask(command *cobra.Command, hasParts, hasModels bool) (deleteModels bool, err error) {
	answers := bufio.NewScanner(command.InOrStdin())
	agrees := func(question string) (bool, error) {
		fmt.Fprint(command.ErrOrStderr(), question+" [y/N] ")
		if !answers.Scan() {
			fmt.Fprintln(command.ErrOrStderr())
			return false, usageError{errors.New("there was no answer, so nothing was removed. A script needs --yes")}
		}
		answer := strings.ToLower(strings.TrimSpace(answers.Text()))
		return answer == "y" || answer == "yes", nil
	}
	if hasParts || (hasModels && f.deleteModels) {
		if sure, err := agrees("Go on?"); err != nil {
			return false, err
		} else if !sure {
			return false, errors.New("nothing was removed")
		}
	}
	if !hasModels || f.deleteModels || f.keepModels {
		return f.deleteModels, nil
	}
	return agrees("Delete the models?")
}
