package access

import (
	"math/rand/v2"
	"testing"

	"exo/core/cluster"
)

func randomRecords(random *rand.Rand) (a cluster.Access) {
	node := func() cluster.NodeID { return cluster.NodeID("abcd"[random.IntN(4)]) }
	word := func() string { return []string{"", "x", "y"}[random.IntN(3)] }
	coin := func() bool { return random.IntN(3) == 0 }
	for range random.IntN(4) {
		a.Nodes = append(a.Nodes, cluster.NodeRecord{Node: node(), Version: random.Uint64N(3), Name: word(), ClusterKey: word(), Open: coin(), Removed: coin()})
		a.Pairings = append(a.Pairings, cluster.Pairing{Inviter: node(), Joiner: node(), Local: coin(), Addr: word()})
		a.Keys = append(a.Keys, cluster.APIKey{Hash: word(), Issuers: []cluster.NodeID{node()}, Revoked: coin()})
	}
	return a
}

func TestRecordsMergeAlikeInAnyOrderAndNoRemovalIsUndone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		a, b, c := randomRecords(random), randomRecords(random), randomRecords(random)
		all := merge(merge(a, b), c)
		if other := merge(merge(c, merge(b, a)), b); all.Digest() != other.Digest() {
			t.Fatalf("one order gives %+v, and another %+v", all, other)
		}
		for _, record := range a.Nodes {
			if merged, _ := all.Node(record.Node); record.Removed && !merged.Removed {
				t.Fatalf("%+v has become %+v", record, merged)
			}
		}
	}
}
