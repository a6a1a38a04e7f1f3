package main

import (
	"os"
	"runtime"
	"time"

	"exo/chaos/internal/figures"
	"exo/chaos/internal/rig"
)

func measureStart(b *bench) {
	n := rig.OnLoopback(b).Add("a")
	start := time.Now()
	n.Start()
	b.record(figures.Figure{Name: "Start, until the API answers", Unit: "s", Target: figures.Under(0.5)}, time.Since(start).Seconds())
}

func measureJoin(b *bench) {
	c, how := nearestToDefault(b)
	first := c.Start("first")
	c.Settle()
	second := c.Add("second")

	start := time.Now()
	second.Start()
	first.Place(2)
	name := "Second node started (" + how + "), until a two-node placement is accepted"
	b.record(figures.Figure{Name: name, Unit: "s", Target: figures.Under(2)}, time.Since(start).Seconds())
}

// nearestToDefault returns a cluster that uses discovery, as users' do, if that can be kept off the
// real network. It also says which kind it is.
func nearestToDefault(t rig.T) (c *rig.Cluster, how string) {
	if runtime.GOOS == "linux" && os.Geteuid() == 0 {
		return rig.OnLAN(t), "discovery"
	}
	return rig.OnLoopback(t), "--peer, no discovery"
}
