package sim

import (
	"strings"
	"testing"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/sim/internal/world"
)

// unwritable returns the names of the nodes that n knows to be unable to write their logs.
func unwritable(n *world.Node, among ...*world.Node) (names string) {
	for _, other := range among {
		for _, node := range n.View().Nodes {
			if node.Node == other.View().Self && node.DiskError != "" {
				names += other.Name
			}
		}
	}
	return names
}

func TestAFullDiskHoldsUpNoCallAndLosesNoChange(t *testing.T) {
	for i, role := range []string{"the caller's node", "another member", "the master"} {
		t.Run(role, func(t *testing.T) {
			w := world.New(t, 1)
			a, b, master := withSpareMaster(w)
			full := []*world.Node{a, b, master}[i]
			doomed := a.Serve(other, 1)
			full.FillDisk(true)

			place := a.Place(tiny, 1)
			kept := place.WantDone()
			a.Delete(doomed).WantDone()
			if took := place.EndedAt - place.StartedAt; took > 100*time.Millisecond {
				t.Fatalf("the call took %s", took)
			}
			if named := unwritable(a, a, b, master); named != full.Name {
				t.Fatalf("the nodes that cannot write are said to be %q", named)
			}
			w.Run(5 * time.Second)
			if events := w.Events(effect.EventDisk, "no space left"); len(events) != 1 {
				t.Fatalf("the full disk was noted %d times", len(events))
			}

			for _, n := range w.Nodes() {
				n.Crash()
			}
			full.Start() // The one that has forgotten comes back first.
			gone, there := full.Get(doomed), full.Get(kept)
			w.Run(3 * time.Second)
			w.StartAll()
			gone.Want(cluster.NotFound)
			there.WantDone()
		})
	}
}

func TestAFullDiskHoldsUpNoRecovery(t *testing.T) {
	w := world.New(t, 1)
	a, b, _ := withSpareMaster(w)
	id := a.Serve(tiny, 2)
	b.FillDisk(true)
	s := a.Chat(world.Chat{Model: tiny, Answer: 50})
	w.Receive(5, s)
	a.Rank(id, 1).Kill("signal: killed")

	w.WantWhole(3*time.Second, s)
}

func TestARepairedDiskCatchesUpAndIsWaitedForAgain(t *testing.T) {
	w := world.New(t, 1)
	a, b, master := withSpareMaster(w)
	b.FillDisk(true)
	missed := a.Place(other, 1).WantDone()
	b.FillDisk(false)
	w.Run(2 * time.Second)
	if named := unwritable(a, b); named != "" {
		t.Fatal("b is still said to be unable to write")
	}
	b.SlowDisk(2 * time.Second)
	later := a.Place(tiny, 1).WantDone()
	a.Crash()
	b.Crash()
	master.Crash()

	b.Start()
	b.Get(missed).WantDone()
	b.Get(later).WantDone()
}

func TestADiskThatHangsCountsAsFailing(t *testing.T) {
	w := world.New(t, 1)
	a, b, _ := withSpareMaster(w)
	b.SlowDisk(time.Hour)
	id := a.Place(tiny, 1).WantDone()
	w.WantEvent(effect.EventDisk, "has not ended")

	remove := a.Delete(id)
	if remove.WantDone(); remove.EndedAt-remove.StartedAt > 100*time.Millisecond {
		t.Fatalf("the next call took %s", remove.EndedAt-remove.StartedAt)
	}
}

func TestWithEveryDiskFullAChangeTakesEffectButIsNotAcknowledged(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	id := a.Serve(tiny, 1)
	a.FillDisk(true)
	a.Crash()
	w.StartAll()
	a.Get(id).WantDone() // This rests only on what the disk has.
	a.Get("absent").Want(cluster.NotFound)

	remove := a.Delete(id)
	if reason := remove.Want(cluster.NotStored).Err.Reason; !strings.Contains(reason, "no space left") || remove.EndedAt-remove.StartedAt > time.Second {
		t.Fatalf("after %s: %s", remove.EndedAt-remove.StartedAt, reason)
	}
	a.Get(id).Want(cluster.NotStored)
	if w.Settle(); len(a.Runners()) > 0 {
		t.Fatal("the model still runs")
	}

	a.FillDisk(false)
	w.Run(2 * time.Second)
	a.Crash()
	w.StartAll()
	a.Get(id).Want(cluster.NotFound)
}
