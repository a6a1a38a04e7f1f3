package sim

import (
	"testing"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/sim/internal/world"
)

func TestAModelThatCannotStartIsRefusedBeforeItsWeights(t *testing.T) {
	const flaw = "its tokenizer cannot be used"
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	for _, n := range nodes {
		n.PreflightProblem = flaw
	}

	wantContains(t, nodes[0].Pull(weighty).Want(cluster.Unavailable).Err.Reason, flaw)
	nodes[1].Place(weighty, 2).WantDone()
	w.Run(time.Minute)
	w.WantEvent(effect.EventRunnerFailed, flaw)
	for _, n := range nodes {
		if stored := n.Stored(weighty); stored > 1 || len(n.Runners()) > 0 {
			t.Errorf("node %s has %d bytes of it, and %d runners", n.Name, stored, len(n.Runners()))
		}
		n.PreflightProblem = ""
	}

	nodes[0].Pull(weighty).WantDone()
}

func TestASlowPreflightIsNoStall(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	a.Pace.Preflight = 5 * time.Minute // It has to install the engine first.
	a.NodeCommand(a, cluster.StartDownload, weighty)
	if w.Run(4 * time.Minute); a.Stored(weighty) != 1 {
		t.Fatalf("%d bytes are here before the verdict", a.Stored(weighty))
	}
	w.Run(time.Minute)
	awaitCopy(w, a)
}

func TestANodeThatRunsNoModelsStoresAny(t *testing.T) {
	w := world.New(t, 1)
	a := w.Add("a")
	a.NoWorker, a.PreflightProblem = true, "it has no engine to try"
	w.StartAll()
	a.Pull(weighty).WantDone()
}
