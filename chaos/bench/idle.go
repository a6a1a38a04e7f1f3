package main

import (
	"flag"
	"io/fs"
	"path/filepath"
	"time"

	"exo/chaos/internal/figures"
	"exo/chaos/internal/proc"
	"exo/chaos/internal/rig"
)

var idleFor = flag.Duration("idle", time.Minute, "how long each run of the idle and app rows watches")

// lull lets a new master finish writing its event log.
const lull = 2 * time.Second

func measureIdle(b *bench) {
	c, how := nearestToDefault(b)
	n := c.Start("a")
	c.Settle()
	time.Sleep(lull)

	usage := func() proc.Usage { return proc.UsageOf(append(proc.Children(n.Pid()), n.Pid())...) }
	before, written := usage(), bytesWritten(b, n)
	time.Sleep(*idleFor)
	after, growth := usage(), bytesWritten(b, n)-written
	n.Stop() // A node that had died would look frugal.

	name := "Idle node (" + how + "): "
	b.record(figures.Figure{Name: name + "CPU", Unit: "%", Target: figures.Under(1)}, 100*(after.CPU-before.CPU).Seconds()/idleFor.Seconds())
	b.record(figures.Figure{Name: name + "resident memory", Unit: "MB", Target: figures.Under(60)}, float64(after.ResidentBytes)/1e6)
	b.record(figures.Figure{Name: name + "growth of files and stderr", Unit: "B/min", Target: figures.AtMost(0)}, float64(growth)/idleFor.Minutes())
}

// bytesWritten is the size of all that a node has printed, and of every file in its home.
func bytesWritten(t rig.T, n *rig.Node) int64 {
	total := int64(len(n.Log()))
	rig.Check(t, filepath.Walk(n.Home, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			total += info.Size()
		}
		return err
	}))
	return total
}
