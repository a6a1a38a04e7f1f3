package sim

import (
	"slices"
	"testing"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/sim/internal/world"
)

// incidents returns those of one kind that a node remembers, the latest first.
func incidents[K ~string](n *world.Node, kind K) (found []core.Incident) {
	for incident := range n.View().Incidents() {
		if string(incident.Kind) == string(kind) {
			found = append(found, incident)
		}
	}
	return found
}

func TestEveryNodeRemembersEachFailureWithItsCauseAndDuration(t *testing.T) {
	p := streamingPipeline(t, 1)
	victim := p.rank(0).Node()
	for range 2 { // The second failure is word for word the first.
		p.rank(0).Kill("signal: killed")
		p.Run(10 * time.Second)
	}
	for _, node := range p.Nodes() {
		failures := incidents(node, core.InstanceFailed)
		if len(failures) != 2 {
			t.Fatalf("%s remembers %+v", node.Name, failures)
		}
		for _, f := range failures {
			if f.Outcome != core.Recovered || f.Failure.Cause != cluster.CauseExit || f.Node != victim.ID() || f.Model != tiny.Model ||
				f.Took <= 0 || f.Took > 5*time.Second {
				t.Errorf("%s remembers %+v", node.Name, f)
			}
		}
	}
}

func TestALostNodeIsRememberedByNameUntilItIsBack(t *testing.T) {
	p := streamingPipeline(t, 1)
	victim := p.rank(1).Node()
	victim.Crash()
	p.WantWhole(8*time.Second, p.streams...)

	lost, failed := incidents(p.client, core.NodeLost), incidents(p.client, core.InstanceFailed)
	if len(lost) != 1 || lost[0].Outcome != core.StillOngoing || lost[0].Name != victim.Name {
		t.Fatalf("lost: %+v", lost)
	}
	if len(failed) != 1 || failed[0].Failure.Cause != cluster.CauseNodeLost || failed[0].Outcome != core.Recovered {
		t.Fatalf("failed: %+v", failed)
	}

	joined := len(incidents(p.client, core.NodeJoined))
	p.Run(time.Minute)
	victim.Start()
	p.Settle()
	if lost = incidents(p.client, core.NodeLost); lost[0].Outcome != core.Recovered || lost[0].Took < time.Minute {
		t.Errorf("lost: %+v", lost)
	}
	if len(incidents(p.client, core.NodeJoined)) != joined {
		t.Error("its return counts as a newcomer too")
	}
}

func TestAMoveIsNotBlamedOnAnEarlierFailure(t *testing.T) {
	p := streamingPipeline(t, 1)
	p.rank(0).Kill("signal: killed")
	p.Run(10 * time.Second)
	p.rank(1).Node().Shutdown()
	p.Run(10 * time.Second)

	for kind, want := range map[string]int{"instance_failed": 1, "instance_moved": 1, "node_left": 1, "node_lost": 0} {
		if got := incidents(p.client, kind); len(got) != want {
			t.Errorf("%s: %+v", kind, got)
		}
	}
}

func TestTheStoryOutlivesTheMaster(t *testing.T) {
	p := streamingPipeline(t, 1)
	p.rank(0).Kill("signal: killed")
	p.Run(10 * time.Second)
	p.client.Crash()
	p.Run(20 * time.Second)

	for kind, want := range map[string]int{"instance_failed": 1, "instance_moved": 0, "node_lost": 1} {
		if got := incidents(p.a, kind); len(got) != want {
			t.Errorf("%s: %+v", kind, got)
		}
	}
	if changes := incidents(p.a, core.MasterChanged); len(changes) == 0 || changes[0].Node != p.a.Master().ID() {
		t.Errorf("masters: %+v", changes)
	}
}

func TestOnlyTheLatestIncidentsAreKept(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	for range 70 {
		nodes[0].Crash()
		nodes[0].Start()
		w.Run(3 * time.Second)
	}
	var ages []time.Duration
	for _, age := range nodes[1].View().Incidents() {
		ages = append(ages, age)
	}
	if len(ages) != 64 || !slices.IsSorted(ages) || ages[0] > 3*time.Second {
		t.Fatalf("the incidents are %v old", ages)
	}
}

func TestANodeThatSaidGoodbyeHasShutDownAndADrainedOneThatCrashedHasNot(t *testing.T) {
	for name, end := range map[string]struct {
		do   func(master, other *world.Node)
		want core.IncidentKind
	}{
		"the master stops": {func(master, _ *world.Node) { master.Shutdown() }, core.NodeLeft},
		"a drained master crashes": {func(master, other *world.Node) {
			other.Drain(master, true).Want("")
			master.Crash()
		}, core.NodeLost},
	} {
		for _, names := range [][]string{{"a", "b"}, {"a", "b", "c"}} {
			w := world.New(t, 1)
			nodes := w.Cluster(names...)
			master := nodes[0].Master()
			others := slices.DeleteFunc(slices.Clone(nodes), func(n *world.Node) bool { return n == master })
			end.do(master, others[0])
			w.Run(30 * time.Second)
			for _, node := range others {
				if gone := slices.Concat(incidents(node, core.NodeLeft), incidents(node, core.NodeLost)); len(gone) != 1 || gone[0].Kind != end.want {
					t.Errorf("%s, of %d: %s remembers %+v", name, len(nodes), node.Name, gone)
				}
			}
		}
	}
}

func TestNodesWithOneHostNameKeepDistinctNamesWhenOneIsLost(t *testing.T) {
	w := world.New(t, 1)
	a, b := w.Add("a"), w.Add("b")
	b.Name = a.Name
	w.StartAll()
	names := func() [2]string { return [2]string{a.View().NodeName(a.ID()), a.View().NodeName(b.ID())} }
	before := names()
	b.Crash()
	w.Run(30 * time.Second)
	if before[0] == before[1] || names() != before {
		t.Fatalf("they were %q, and are %q", before, names())
	}
	huge := tiny
	huge.Bytes <<= 8
	_, err := a.View().Preview(&cluster.Place{Card: huge, MinNodes: 1}, core.Preference{})
	wantContains(t, err.Error(), " on "+before[0])
}

func TestAGoodbyeThatOvertakesTheLastHeartbeatCounts(t *testing.T) {
	for seed := range uint64(20) {
		w := world.New(t, seed)
		nodes := w.Cluster("a", "b")
		master := nodes[0].Master()
		other := nodes[1-slices.Index(nodes, master)]
		w.Weather = world.Weather{Reordering: 50, Jitter: 5 * time.Millisecond}
		master.Shutdown()
		w.Run(30 * time.Second)
		if len(incidents(other, core.NodeLeft)) != 1 {
			t.Fatalf("seed %d: these were lost: %+v", seed, incidents(other, core.NodeLost))
		}
	}
}
