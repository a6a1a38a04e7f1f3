package main

import (
	"os"
	"runtime"
	"time"

	"exo/chaos/internal/figures"
	"exo/chaos/internal/rig"
)

func measureStart(t rig.T, table *figures.Table) {
	n := rig.OnLoopback(t).Add("a")
	start := time.Now()
	n.Start()
	table.Add(figures.Figure{Name: "Start, until the API answers", Unit: "s", Target: figures.Under(0.5)}, time.Since(start).Seconds())
}

func measureJoin(t rig.T, table *figures.Table) {
	c, how := nearestToDefault(t)
	first := c.Start("first")
	c.Settle()
	second := c.Add("second")

	start := time.Now()
	second.Start()
	first.Place(2)
	name := "Second node started (" + how + "), until a two-node placement is accepted"
	table.Add(figures.Figure{Name: name, Unit: "s", Target: figures.Under(2)}, time.Since(start).Seconds())
}

// nearestToDefault returns a cluster that uses discovery, as users' do, if that can be kept off the
// real network. It also says which kind it is.
func nearestToDefault(t rig.T) (c *rig.Cluster, how string) {
	if runtime.GOOS == "linux" && os.Geteuid() == 0 {
		return rig.OnLAN(t), "discovery"
	}
	return rig.OnLoopback(t), "--peer, no discovery"
}
