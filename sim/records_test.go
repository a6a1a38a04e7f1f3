package sim

import (
	"testing"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/core/effect"
	"exo/sim/internal/world"
)

func TestSpecsOutliveAPowerCutAndDeletedOnesStayDeleted(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b", "c")
	doomed := nodes[0].Serve(other, 1)
	nodes[0].Crash() // It misses the deletion, and comes back first.
	w.Settle()
	nodes[1].Delete(doomed).WantDone()
	kept := nodes[1].Place(large, 2).WantDone()
	nodes[1].Crash()
	nodes[2].Crash()

	nodes[0].Start()
	early := nodes[0].Get(doomed)
	w.Run(3 * time.Second)
	w.StartAll()

	early.Want(cluster.NotFound)
	if condition := nodes[0].View().Condition(kept); condition != core.Ready {
		t.Fatalf("the spec is %s", condition)
	}
}

func TestAnsweredCommandIsOnEveryDisk(t *testing.T) {
	w := world.New(t, 1)
	a, b, master := withSpareMaster(w)
	a.SlowDisk(2 * time.Second)
	id := b.Place(tiny, 1).WantDone()
	a.Crash()
	b.Crash()
	master.Crash()

	a.Start()
	a.Get(id).WantDone()
	w.WantEvent(effect.EventMembership, "going on without node m")
}

func TestCommandRetriedAtANewMasterTakesEffectOnce(t *testing.T) {
	w := world.New(t, 1)
	a, b, master := withSpareMaster(w)
	doomed := a.Serve(other, 1)
	master.SlowDisk(time.Second)
	place, remove := a.Place(tiny, 1), a.Delete(doomed)
	w.Run(100 * time.Millisecond)
	master.Crash()

	id := place.WantDone()
	remove.WantDone()
	w.Settle()
	if instances := b.View().State.Instances; len(instances) != 1 || instances[0].ID != id {
		t.Fatalf("the instances are %+v", instances)
	}
}

func TestErrorAfterAFailoverIsNotTakenAsFinal(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	a, master := nodes[0], nodes[1]
	w.CutOneWay(master, a)
	call := a.Place(large, 1)
	w.Run(100 * time.Millisecond)
	master.Crash()

	call.Want(cluster.TimedOut) // It does not fit on a alone, but b has it on its disk.
	w.Heal()
	w.StartAll()
	a.Get(call.Instance()).WantDone()
}

func TestLogIsTrimmedAndStillReadsBack(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	kept := nodes[0].Place(other, 1).WantDone()
	for range 200 {
		nodes[1].Delete(nodes[0].Place(tiny, 1).WantDone()).WantDone()
	}
	nodes[0].Crash()
	nodes[1].Crash()
	w.StartAll()

	if state := nodes[0].View().State; len(state.Records) != 201 || len(state.Instances) != 1 || state.Spec(kept) == nil {
		t.Fatalf("%d records and %d instances came back", len(state.Records), len(state.Instances))
	}
}
