package sim

import (
	"testing"
	"time"

	"exo/core/effect"
	"exo/core/wire"
	"exo/sim/internal/world"
)

func TestAModelThatCannotStartIsRefusedBeforeItsWeights(t *testing.T) {
	const flaw = "its tokenizer cannot be used"
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	for _, n := range nodes {
		n.Flaw = flaw
	}

	wantContains(t, nodes[0].Pull(weighty).Want(wire.Unavailable).Refusal.Reason, flaw)
	nodes[1].Place(weighty, 2).WantDone()
	w.Run(time.Minute)
	w.WantNoted(effect.NoteVerdict, flaw)
	for _, n := range nodes {
		if stored := n.Stored(weighty); stored > 1 || len(n.Runners()) > 0 {
			t.Errorf("node %s has %d bytes of it, and %d runners", n.Name, stored, len(n.Runners()))
		}
		n.Flaw = ""
	}

	nodes[0].Pull(weighty).WantDone()
}

func TestASlowPreflightIsNoStall(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	a.Pace.Preflight = 5 * time.Minute // It has to install the engine first.
	a.Order(a, wire.StartDownload, weighty)
	if w.Run(4 * time.Minute); a.Stored(weighty) != 1 {
		t.Fatalf("%d bytes are here before the verdict", a.Stored(weighty))
	}
	w.Run(time.Minute)
	awaitCopy(w, a)
}

func TestANodeThatRunsNoModelsStoresAny(t *testing.T) {
	w := world.New(t, 1)
	a := w.Add("a")
	a.NoWorker, a.Flaw = true, "it has no engine to try"
	w.StartAll()
	a.Pull(weighty).WantDone()
}
