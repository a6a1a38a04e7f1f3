// Package doctor finds what would keep a node from working, on this computer or in its cluster, and
// names the fix. It changes nothing.
package doctor

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"time"

	"exo/cmd/internal/client"
	"exo/cmd/internal/settings"
	"exo/http/overview"
)

// A Finding is the result of one check. Its severity is OK, or one of a warning's.
type Finding struct {
	Check    string            `json:"check"`
	Severity overview.Severity `json:"severity"`
	Message  string            `json:"message"`
	Fix      string            `json:"fix"`
	Command  string            `json:"command"`
}

// OK is the severity of a check that has passed.
const OK overview.Severity = "ok"

func passed(check, format string, args ...any) Finding {
	return Finding{Check: check, Severity: OK, Message: fmt.Sprintf(format, args...)}
}

// A Doctor examines this computer, as a node with these settings would use it.
type Doctor struct {
	Settings settings.Settings
	Release  string
	// Node is nil if there is no API to call. Running means that a node runs here, with or without an API.
	Node    *client.Client
	Running bool
	// FolderGiven says that the user asks about a models directory, and not about the running node's.
	FolderGiven bool

	goos    string
	tool    func(ctx context.Context, command ...string) string
	cluster overview.Cluster
}

type probe struct {
	name  string
	limit time.Duration
	run   func(context.Context) []Finding
}

// Run runs the checks concurrently, and reports their findings in a fixed order.
func (d Doctor) Run(ctx context.Context, report func(Finding)) {
	d.goos, d.tool = runtime.GOOS, runTool
	node := d.node(ctx)
	probes := []probe{
		{"python", 45 * time.Second, d.engine},
		{"device", 15 * time.Second, d.device},
		{"disk", 15 * time.Second, d.disk},
		{"hub", 10 * time.Second, d.hub},
		{"ports", 10 * time.Second, d.ports},
		{"firewall", 10 * time.Second, d.firewall},
	}
	if d.goos == "darwin" {
		probes = append(probes, probe{"network", 5 * time.Second, d.localNetwork}, probe{"thunderbolt", 45 * time.Second, d.thunderbolt})
	}
	var results []func() []Finding
	for _, p := range probes {
		results = append(results, p.start(ctx))
	}
	for _, result := range append(results, func() []Finding { return node }) {
		for _, finding := range result() {
			report(finding)
		}
	}
}

// start runs a probe in the background. The wait times out even if it is stuck in the kernel, as on a dead
// network drive.
func (p probe) start(ctx context.Context) (wait func() []Finding) {
	done, late := make(chan []Finding, 1), time.After(p.limit+p.limit/10)
	go func() {
		ctx, cancel := context.WithTimeout(ctx, p.limit)
		defer cancel()
		done <- p.run(ctx)
	}()
	return func() []Finding {
		select {
		case findings := <-done:
			return findings
		case <-late:
			if len(done) > 0 {
				return <-done
			}
		}
		return []Finding{{
			Check: p.name, Severity: overview.Degraded, Message: fmt.Sprintf("The check did not finish in %s.", overview.Duration(p.limit)),
			Fix: "Look for a program or a network drive that hangs, and run it again.",
		}}
	}
}

func sentence(text string) string {
	if text == "" {
		return ""
	}
	first := []rune(text)[0]
	return strings.ToUpper(string(first)) + strings.TrimSuffix(strings.TrimPrefix(text, string(first)), ".") + "."
}
