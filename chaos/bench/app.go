package main

import (
	"os/exec"
	"runtime"
	"time"

	"exo/chaos/internal/desktop"
	"exo/chaos/internal/figures"
	"exo/chaos/internal/proc"
	"exo/chaos/internal/rig"
)

// measureIdleApp counts the app alone, attached to a cluster of two with a model loaded.
func measureIdleApp(b *bench) {
	if _, err := exec.LookPath("dbus-daemon"); err != nil || runtime.GOOS != "linux" {
		b.Logf("  the app is measured only on Linux, with dbus-daemon")
		return
	}
	c := rig.OnLoopback(b)
	n := c.Serve("a")
	c.Start("b")
	app := desktop.New(b, c).StartApp(n)
	app.See("^Idle · 2 nodes")

	before := proc.UsageOf(app.Pid())
	time.Sleep(*idleFor)
	after := proc.UsageOf(app.Pid())
	app.See("^Idle · 2 nodes") // An app that had lost its node would look frugal.

	b.record(figures.Figure{Name: "Idle app: CPU", Unit: "%", Target: figures.Under(0.5)}, 100*(after.CPU-before.CPU).Seconds()/idleFor.Seconds())
	b.record(figures.Figure{Name: "Idle app: resident memory", Unit: "MB", Target: figures.Under(40)}, float64(after.ResidentBytes)/1e6)
}
