package sim

import (
	"testing"
	"time"

	"exo/core/cluster"
	"exo/sim/internal/world"
)

func TestPullDownloadsWithoutLoading(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	pull := nodes[0].Pull(left)
	w.Run(3 * time.Second)
	if seen := nodes[1].View().Nodes[1].Status.Downloads; len(seen) != 1 || seen[0].Done == 0 {
		t.Fatalf("the peer sees downloads %+v", seen)
	}

	pull.WantDone()
	if _, stored := nodes[0].View().StoredCard(left.Model); !stored || len(nodes[0].View().State.Instances) > 0 {
		t.Fatalf("the node sees %+v", nodes[0].View())
	}
	w.Settle()
	if nodes[1].Pull(left).WantDone(); nodes[1].Downloaded(left) > 0 {
		t.Fatal("the cluster downloaded the model twice")
	}
	ask(w, nodes[1], left)
}

func TestDownloadIsSharedAndLastsWhileAnyoneWantsIt(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	first, second := a.Pull(left), a.Pull(left)
	id := a.Place(left, 1).WantDone()

	for _, leave := range []func(){first.Cancel, func() { a.Delete(id) }, second.Cancel} {
		if a.Fetches() != 1 {
			t.Fatalf("%d fetches", a.Fetches())
		}
		leave()
		w.Run(time.Second)
	}
	if a.Fetches() != 0 || second.Code() != cluster.Unavailable {
		t.Fatalf("%d fetches are left, and the last pull ended with %+v", a.Fetches(), second.Answer)
	}
}

func TestPullEndsWithTheHubsErrorOrWithTheNode(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	a.FailDownloads("the repository is gated")
	wantContains(t, a.Pull(left).Want(cluster.Unavailable).Err.Reason, "gated")

	a.FailDownloads("")
	pull := a.Pull(left)
	a.Shutdown()
	wantContains(t, pull.Want(cluster.Unavailable).Err.Reason, "shutting down")
}
