package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"exo/core/cluster"
	"exo/sim/internal/world"
)

// wired starts machines with these bandwidths, in GB/s. Each has Wi-Fi, at which its mesh is
// found, a cable, and an address at which nothing answers.
func wired(w *world.World, bandwidths ...int64) []*world.Node {
	for i, bandwidth := range bandwidths {
		n := w.Add(fmt.Sprintf("n%02d", i))
		n.Bandwidth = bandwidth * 1e9
		n.Plug(n.IP(), 5*time.Millisecond, 30e6)
		n.Plug(cableOf(i), 50*time.Microsecond, 2e9)
		n.Interfaces = append(n.Interfaces, cluster.Interface{Name: "docker0", IP: "172.17.0.1"})
	}
	w.StartAll()
	w.Run(time.Duration(len(bandwidths)) * time.Second)
	return w.Nodes()
}

func cableOf(node int) string { return fmt.Sprintf("169.254.0.%d", node) }

func TestAModelGoesToTheFasterNode(t *testing.T) {
	w := world.New(t, 1)
	nodes := wired(w, 50, 400, 100)
	a := assignmentOf(nodes[0], nodes[0].Serve(tiny, 1))
	if len(a.Shards) != 1 || a.Shards[0].Node != nodes[1].ID() || a.BusyTokenTime == 0 || a.BusyTokenTime >= a.TokenTime {
		t.Errorf("it runs on %+v", a)
	}
}

func TestMachinesOfOneKindShareLayersEvenlyThoughTheirStatusesDiffer(t *testing.T) {
	for _, c := range []struct {
		chip      string
		bandwidth int64
		even      bool
	}{{"Ryzen", 16e9, true}, {"Ryzen", 26e9, false}, {"Xeon", 16e9, false}} {
		w := world.New(t, 1)
		a, b := w.Add("a"), w.Add("b")
		a.Chip, a.Bandwidth, b.Chip, b.Bandwidth = "Ryzen", 12.6e9, c.chip, c.bandwidth
		w.StartAll()
		w.Run(5 * time.Second)
		shards := assignmentOf(a, a.Serve(large, 2)).Shards
		if even := 2*shards[0].EndLayer == shards[1].EndLayer; even != c.even {
			t.Errorf("beside %+v, the shards are %+v", c, shards)
		}
	}
}

func TestATensorSplitIsChosenWhereItIsFasterAndAllowed(t *testing.T) {
	w := world.New(t, 1)
	n := wired(w, 100, 100)[0]
	for options, want := range map[cluster.Options]bool{{Either: true}: true, {}: false} {
		id := n.ServeWith(large, 1, options)
		if a := assignmentOf(n, id); a.Tensor != want {
			t.Errorf("with %+v, it runs on %+v", options, a)
		}
		w.WantWhole(time.Minute, n.Chat(world.Chat{Model: large, Answer: 5}))
		n.Delete(id).WantDone()
	}
}

func TestRanksTakeTheFastestAddressUnlessThatHasJustFailed(t *testing.T) {
	w := world.New(t, 1)
	nodes := wired(w, 100, 100)
	id := nodes[0].Serve(tiny, 2)
	wantAddresses := func(of func(node int) string) {
		t.Helper()
		for _, shard := range assignmentOf(nodes[0], id).Shards {
			if i := int(shard.Node[2] - '0'); shard.IP != of(i) {
				t.Errorf("node %d listens on %s, want %s", i, shard.IP, of(i))
			}
		}
	}
	wantAddresses(cableOf)

	stream := nodes[0].Chat(world.Chat{Model: tiny, Answer: 40})
	w.Receive(10, stream)
	nodes[0].Rank(id, 1).AbortRing(54)
	w.WantWhole(10*time.Second, stream)
	wantAddresses(func(i int) string { return nodes[i].IP() })
}

func TestANodeThatServesStaysAwakeAndMeasuresNothing(t *testing.T) {
	w := world.New(t, 1)
	nodes := wired(w, 100, 0)
	nodes[0].Serve(tiny, 2)
	w.Run(4*time.Minute + 30*time.Second) // The address and the memory that gave no figure are nearly due again.
	before := []int{nodes[0].Measurements, nodes[1].Measurements}

	stream := nodes[0].Chat(world.Chat{Model: tiny, Answer: 100_000})
	w.Run(2 * time.Minute)
	for i, n := range nodes {
		if !n.Awake() || n.Measurements != before[i] {
			t.Errorf("%s is kept awake: %t, and has measured %d times", n.Name, n.Awake(), n.Measurements-before[i])
		}
	}
	stream.Cancel()
	w.Run(10 * time.Second)
	for i, n := range nodes {
		if n.Awake() || n.Measurements == before[i] {
			t.Errorf("at rest, %s is kept awake: %t, and has measured %d times", n.Name, n.Awake(), n.Measurements-before[i])
		}
	}
}

func BenchmarkIdleTraffic(b *testing.B) {
	for _, count := range []int{4, 16, 64} {
		b.Run(fmt.Sprint(count, " nodes"), func(b *testing.B) {
			w := world.New(b, 1)
			n := wired(w, slices.Repeat([]int64{100}, count)...)[0]
			w.Run(10 * time.Second)
			before, began := n.BytesSent(), w.Now()
			for b.Loop() {
				w.Run(time.Minute)
			}
			b.ReportMetric(float64(n.BytesSent()-before)/(w.Now()-began).Seconds(), "B/s/node")
		})
	}
}
