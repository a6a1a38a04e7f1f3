package sim

import (
	"slices"
	"testing"
	"time"

	"exo/core/cluster"
	"exo/core/input"
	"exo/sim/internal/world"
)

func addKey(name string, limit int) input.AddKey {
	return input.AddKey{Key: cluster.APIKey{Hash: "hash of " + name, Name: name, Role: cluster.RoleUse, MaxConcurrent: limit}}
}

func wantKeys(t *testing.T, n *world.Node, names ...string) {
	t.Helper()
	if got := n.Keys(); !slices.Equal(got, names) {
		t.Fatalf("%s accepts the keys %v, want %v", n.Name, got, names)
	}
}

func TestAKeyHoldsOnEveryNodeOnceItsCallIsAnswered(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b", "c")
	w.Weather = world.Weather{Loss: 20, Jitter: 200 * time.Millisecond}
	wantAll := func(names ...string) {
		t.Helper()
		for _, n := range nodes {
			wantKeys(t, n, names...)
		}
	}
	nodes[0].Ask(addKey("phone", 0)).Want("")
	wantAll("phone")
	nodes[1].Ask(addKey("editor", 0)).Want("")
	wantAll("editor", "phone")
	nodes[2].Ask(input.RevokeKey{Name: "Phone"}).Want("")
	wantAll("editor")

	w.Weather = world.Weather{}
	restart(w, nodes...)
	wantAll("editor")
}

func TestARevocationOutlastsACrashAndANodeThatMissedIt(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	a, b := nodes[0], nodes[1]
	a.Ask(addKey("phone", 0)).Want("")
	w.Settle()
	b.Crash()
	w.Run(10 * time.Second)

	a.SlowDisk(time.Second)
	a.Ask(input.RevokeKey{Name: "phone"}).Want("")
	restart(w, a, b)
	wantKeys(t, a)
	wantKeys(t, b)
}

func TestARevocationNeedsOneDiskAndHoldsWithNone(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	nodes[0].FillDisk(true)
	nodes[0].Ask(addKey("phone", 0)).Want("")

	nodes[1].FillDisk(true)
	nodes[0].Ask(input.RevokeKey{Name: "phone"}).Want(cluster.NotStored)
	wantKeys(t, nodes[1])
}

func TestKeysThatCannotBeAreRefused(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	a.Ask(addKey("phone", 0)).Want("")
	a.Ask(addKey("PHONE", 0)).Want(cluster.Conflict)
	for _, bad := range []input.AddKey{addKey("", 0), addKey("two words", 0), addKey("Local", 0), addKey("negative", -1)} {
		a.Ask(bad).Want(cluster.Invalid)
	}
	a.Ask(input.RevokeKey{Name: "nobody"}).Want(cluster.NotFound)
}

func TestAKeysLimitCountsRequestsOnEveryNode(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b", "c")
	key := addKey("batch", 2)
	nodes[0].Ask(key).Want("")
	acquire := func(n *world.Node, want cluster.ErrorCode) {
		t.Helper()
		n.Ask(input.Acquire{Hash: key.Key.Hash}).Want(want)
		w.Run(10 * time.Millisecond)
	}
	acquire(nodes[0], "")
	acquire(nodes[1], "")
	for _, n := range nodes {
		acquire(n, cluster.Busy)
	}

	nodes[0].Ask(input.Release{Hash: key.Key.Hash}).Want("")
	w.Run(10 * time.Millisecond)
	acquire(nodes[2], "")

	nodes[1].Crash() // Its request ends with it.
	w.Settle()
	acquire(nodes[2], "")
	acquire(nodes[2], cluster.Busy)
}
