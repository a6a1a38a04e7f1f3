//go:build root && linux

package chaos

import (
	"syscall"
	"testing"

	"exo/chaos/internal/api"
	"exo/chaos/internal/rig"
)

// The model has three KV heads, so it takes three nodes.
func TestFaultsInATensorSplit(t *testing.T) {
	c := rig.OnLAN(t)
	a := c.Start("a")
	c.Settle()
	c.Start("b")
	c.Start("c")
	id := a.PlaceAs(api.Placement{Model: rig.Model, MinNodes: 3, Sharding: "Tensor"})
	a.AwaitReady()
	wantSense(t, a)
	want := a.Ask(eachClientAsks)

	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		_, before := a.AwaitReady()
		load := a.StartLoad(clients, eachClientAsks, want)
		c.Holder(before.Ranks[1]).SignalRunner(signal)
		c.Await("three new ranks", func() bool {
			now := a.State().Instances[id]
			return now.Generation != before.Generation && now.State == "ready" && len(now.Ranks) == 3
		})
		t.Logf("rank 1 %s: the longest pause was %s", signal, load.Finish())
	}
}
