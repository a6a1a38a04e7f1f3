package main

import (
	"log"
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

func measureInvite(b *bench) {
	if !canMakeLAN() {
		log.Print("skipped: nodes on one computer need no code, and network namespaces need root on Linux")
		return
	}
	c := rig.OnLAN(b)
	inviter, joiner := c.Start("inviter", rig.NoFlags()), c.Start("joiner", rig.NoFlags())
	for _, n := range []*rig.Node{inviter, joiner} {
		n.AwaitLog("is nearby")
		n.AwaitLog("is master")
	}
	code := inviter.MustExo("invite")

	start := time.Now()
	joiner.MustExo("join", code)
	joiner.MustExo("load", rig.Model, "--nodes", "2")
	first := joiner.Ask(rig.Question("Hello")).Arrivals[0]
	name := "A code typed on a fresh node, until SmolLM2-135M answers over both"
	b.record(figures.Figure{Name: name, Unit: "s", Target: figures.Under(5)}, first.Sub(start).Seconds())
}

func canMakeLAN() bool { return runtime.GOOS == "linux" && os.Geteuid() == 0 }

// nearestToDefault returns a cluster that uses discovery, as users' do, if that can be kept off the
// real network. It also says which kind it is.
func nearestToDefault(t rig.T) (c *rig.Cluster, how string) {
	if canMakeLAN() {
		return rig.OnLAN(t), "discovery"
	}
	return rig.OnLoopback(t), "--peer, no discovery"
}
