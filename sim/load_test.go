package sim

import (
	"testing"
	"time"

	"exo/core/cluster"
	"exo/sim/internal/world"
)

func TestEveryNodeLearnsHowBusyAnInstanceIs(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b", "c")
	leader := nodes[0].Rank(nodes[0].Serve(tiny, 2), 0)
	load := func(seenBy *world.Node) cluster.Workload {
		report, _ := seenBy.View().Report(&leader.Assignment, 0)
		return report.Load
	}

	streams := chats(nodes[2], tiny, 11, 60)
	w.Receive(30, streams[:8]...)
	for _, node := range nodes {
		if got := load(node); got.Running != 8 || got.Waiting != 3 || got.CacheUse == 0 || got.Generated < 8*10 {
			t.Errorf("node %s sees %+v", node.Name, got)
		}
	}

	w.WantWhole(time.Minute, streams...)
	idle := cluster.Workload{Generated: 11 * 60}
	if got := load(leader.Node()); got != idle {
		t.Errorf("rank 0's own node lags, with %+v", got)
	}
	w.Run(3 * time.Second)
	version := leader.Node().View().Nodes[0].Status.Version
	w.Run(10 * time.Second)
	if now := leader.Node().View().Nodes[0].Status.Version; now != version {
		t.Errorf("an idle node sent %d readings", now-version)
	}
	for _, node := range nodes {
		if got := load(node); got != idle {
			t.Errorf("node %s is left with %+v", node.Name, got)
		}
	}
}
