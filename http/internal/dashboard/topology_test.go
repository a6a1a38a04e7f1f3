package dashboard

import (
	"math"
	"testing"
	"time"

	"exo/core"
	"exo/core/cluster"
)

func TestNoTwoBoxesOverlap(t *testing.T) {
	for n := 1; n <= 64; n++ {
		for _, height := range []float64{boxHeight, boxHeight + maxRows*rowHeight} {
			centres := ellipse(n, height, n%2 == 0)
			for i, a := range centres {
				for _, b := range centres[:i] {
					if math.Abs(a.X-b.X) < boxWidth && math.Abs(a.Y-b.Y) < height {
						t.Fatalf("of %d boxes, those at %v and %v overlap", n, a, b)
					}
				}
			}
		}
	}
}

func TestClippedNamesStayApart(t *testing.T) {
	if got := clip(21, "SmolLM2-135M-Instruct-4bit"); got != "SmolLM2-135M-…ct-4bit" {
		t.Errorf("got %q", got)
	}
}

func TestSpeedCountsOnlyTheTokensOfItsOwnTime(t *testing.T) {
	var h history
	now := time.Now()
	add := func(generation, generated uint64) float64 {
		a := cluster.Assignment{Generation: cluster.Generation{Index: generation}, Shards: []cluster.Shard{{}}}
		now = now.Add(sampleInterval)
		h.add(now, core.View{
			State: cluster.State{Instances: []cluster.Instance{{ID: "i", Assignment: &a}}},
			Nodes: []core.NodeView{{Status: cluster.NodeStatus{Runners: []cluster.RunnerReport{{Assignment: a, Load: cluster.Workload{Generated: generated}}}}}},
		})
		return liveData{Samples: h.samples()}.Speed("i")
	}
	for i, step := range []struct{ generation, generated, speed uint64 }{{1, 9000, 0}, {1, 9020, 0}, {1, 9040, 10}, {2, 4, 5}, {2, 44, 10}} {
		if speed := add(step.generation, step.generated); speed != float64(step.speed) {
			t.Errorf("step %d: %v tokens a second", i, speed)
		}
	}
	for range 2 * keptSamples {
		add(2, 44)
	}
	if len(h.samples()) != keptSamples {
		t.Errorf("%d samples are kept", len(h.samples()))
	}
}
