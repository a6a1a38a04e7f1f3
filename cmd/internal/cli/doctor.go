package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"exo/cmd/internal/doctor"
	"exo/cmd/internal/screen"
	"exo/cmd/internal/settings"
	"exo/http/overview"
)

var marks = map[overview.Severity]string{doctor.OK: "ok", overview.Notice: "note", overview.Degraded: "warn", overview.Broken: "FAIL"}

func doctorCommand() *cobra.Command {
	var flags settings.Flags
	command := &cobra.Command{
		Use: "doctor", Short: "Check this computer and its cluster, and name the fix for what is wrong", Args: cobra.NoArgs,
		Long: "Check this computer and its cluster, and name the fix for what is wrong.\n\n" +
			"It changes nothing, and works without a running node. It takes the flags of \"exo run\", to check the node that they would start.\n" +
			"The exit status is 4 if a check fails.",
		Example: "  exo doctor\n  exo doctor --offline --api-port 8080", SuggestFor: []string{"check", "diagnose", "netcheck"},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			s, err := flags.Resolve()
			if err != nil {
				return err
			}
			c, err := newInvocation(command, s)
			if err == nil {
				err = c.runDoctor(command.Context())
			}
			return atRunTime(err)
		},
	}
	takeNodeFlags(command, &flags)
	addNodeFlags(command)
	return command
}

// takeNodeFlags adds the flags of "exo run", hidden from the help.
func takeNodeFlags(command *cobra.Command, flags *settings.Flags) {
	command.Flags().SetNormalizeFunc(settings.Normalize)
	flags.Define(command.Flags())
	command.Flags().VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
}

func (c invocation) runDoctor(ctx context.Context) (err error) {
	var findings []doctor.Finding
	report := func(f doctor.Finding) {
		if findings = append(findings, f); c.json {
			return
		}
		style := severityStyles[f.Severity]
		if f.Severity == doctor.OK {
			style = screen.Green
		}
		const indent = 19
		c.out.Hanging(style.Of(marks[f.Severity]+"      "[len(marks[f.Severity]):]+f.Check), indent, f.Message)
		showFix(c.out, indent, f.Fix, f.Command)
	}
	for _, warning := range c.settings.Warnings {
		report(doctor.Finding{Check: "settings", Severity: overview.Degraded, Message: warning, Fix: "Remove it."})
	}
	doctor.Doctor{
		Settings: c.settings, Release: release, Node: c.node, Running: pidFileLocked(c.settings.PIDFile), FolderGiven: c.command.Flags().Changed("models-dir"),
	}.Run(ctx, report)
	if c.json {
		err = c.out.JSON(findings)
	}
	if err == nil && slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Severity == overview.Broken }) {
		return errUnhealthy
	}
	return err
}
