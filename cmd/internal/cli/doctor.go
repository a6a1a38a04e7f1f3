package cli

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"exo/cmd/internal/doctor"
	"exo/cmd/internal/local"
	"exo/cmd/internal/screen"
	"exo/cmd/internal/settings"
	"exo/cmd/internal/trust"
	"exo/http/overview"
)

var marks = map[overview.Severity]string{doctor.OK: "ok", overview.Notice: "note", overview.Degraded: "warn", overview.Broken: "FAIL"}

func doctorCommand() *cobra.Command {
	var flags settings.Flags
	var report bool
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
				err = c.runDoctor(command.Context(), report)
			}
			return atRunTime(err)
		},
	}
	takeNodeFlags(command, &flags)
	addNodeFlags(command)
	command.Flags().BoolVar(&report, "report", false, "also write exo-report-TIME.zip for a bug report, without prompts, keys or tokens")
	return command
}

// takeNodeFlags adds the flags of "exo run", hidden from the help.
func takeNodeFlags(command *cobra.Command, flags *settings.Flags) {
	command.Flags().SetNormalizeFunc(settings.Normalize)
	flags.Define(command.Flags())
	command.Flags().VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
}

func (c invocation) runDoctor(ctx context.Context, withReport bool) (err error) {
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
		Settings: c.settings, Release: release, Node: c.node, Running: local.Running(c.settings.PIDFile), FolderGiven: c.command.Flags().Changed("models-dir"),
	}.Run(ctx, report)
	if c.json {
		err = c.out.JSON(findings)
	}
	if err == nil && withReport {
		err = c.writeReport(ctx, findings)
	}
	if err == nil && slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Severity == overview.Broken }) {
		return errUnhealthy
	}
	return err
}

func (c invocation) writeReport(ctx context.Context, findings []doctor.Finding) error {
	report := doctor.Report{Version: "exo " + c.command.Root().Version, Settings: c.settings, Findings: findings}
	if key, _ := trust.LoadKey(c.settings.ClusterKey); key != nil {
		report.Secrets = []string{key.Reveal()}
	}
	if view, err := c.cluster(ctx); err == nil {
		report.Cluster = &view
	}
	file, err := os.OpenFile(time.Now().Format("exo-report-20060102-150405.zip"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(report.Zip(file), file.Close()); err != nil {
		return err
	}
	c.err.Line("Wrote %s, and sent it nowhere. It has the names and addresses of your computers, and the names of your models.", file.Name())
	return nil
}
