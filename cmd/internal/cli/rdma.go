package cli

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"exo/cmd/internal/screen"
	"exo/cmd/internal/service"
	"exo/native/ports"
)

func rdmaCommand() *cobra.Command {
	var undo, dryRun bool
	command := &cobra.Command{
		Use: "rdma", Short: "Prepare a Mac's Thunderbolt ports for RDMA, or undo that", Args: cobra.NoArgs,
		Long: "Prepare a Mac's Thunderbolt ports for RDMA, or undo that.\n\n" +
			"It takes them out of the Thunderbolt Bridge and gives each a link-local address, now and after each restart.\n" +
			"The nodes then need Ethernet or Wi-Fi to reach each other.",
		Example: "  sudo exo rdma\n  sudo exo rdma --undo",
		RunE: func(command *cobra.Command, _ []string) error {
			return atRunTime(prepareRDMA(command, undo, dryRun))
		},
	}
	command.Flags().BoolVar(&undo, "undo", false, "give the ports back to the Thunderbolt Bridge")
	command.Flags().BoolVar(&dryRun, "print", false, "print the commands, and change nothing")
	return command
}

func prepareRDMA(command *cobra.Command, undo, dryRun bool) error {
	if runtime.GOOS != "darwin" {
		return errors.New("RDMA over Thunderbolt needs a Mac")
	}
	var found ports.Ports
	if err := found.Refresh(command.Context()); err != nil {
		return err
	}
	prepare, restore := found.RDMAScripts()
	daemon, out := service.RDMA(restore), screen.New(command.OutOrStdout())
	switch {
	case undo && !daemon.Installed():
		out.Line("There is nothing to undo.")
	case !undo && prepare == "":
		return errors.New(`no port has an RDMA device. That needs Thunderbolt 5, macOS 26.2 or later, and "rdma_ctl enable" run in Recovery`)
	case dryRun:
		fmt.Fprintln(command.OutOrStdout(), map[bool]string{false: prepare, true: restore}[undo])
	case undo:
		if err := daemon.Uninstall(command.Context()); err != nil {
			return err
		}
		out.Line("stopped and removed %s", daemon.File)
	default:
		if err := daemon.Install(command.Context(), service.Repeating(prepare)); err != nil {
			return err
		}
		out.Line(`installed and started %s. "exo doctor" shows each port`, daemon.File)
	}
	return nil
}
