package sim

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/sim/internal/search"
	"exo/sim/internal/world"
)

var (
	firstSeed = flag.Int("seed", 1, "the first seed of the random search, from 1")
	seeds     = flag.Int("seeds", 100, "how many seeds to search")
)

// Each seed is a check of its own, so that a failure is shrunk and the search goes on.
func TestRandomSearch(t *testing.T) {
	if testing.Short() {
		*seeds = min(*seeds, 5)
	}
	var runs, contested, remotePrefills, fallbacks, pictures int
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			for name, value := range map[string]string{
				"rapid.seed": strconv.Itoa(seed), "rapid.checks": "1", "rapid.nofailfile": "true",
				"rapid.v": flag.Lookup("timeline").Value.String(), // Otherwise rapid drops the log of a run that passes.
			} {
				if err := flag.Set(name, value); err != nil {
					t.Fatal(err)
				}
			}
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("replay it with: go test ./sim -run RandomSearch -seed %d -seeds 1 -timeline", seed)
				}
			})
			rapid.Check(t, func(t *rapid.T) {
				_, tally := search.Run(t, search.Plans.Draw(t, "plan"))
				remotePrefills, fallbacks, pictures = remotePrefills+tally.RemotePrefills, fallbacks+tally.Fallbacks, pictures+tally.Images
				if runs++; tally.Rivals > 1 {
					contested++
				}
			})
		})
	}
	t.Logf("%d of %d runs held several nodes to one download", contested, runs)
	t.Logf("%d prompts went to a linked instance, and %d were taken back", remotePrefills, fallbacks)
	t.Logf("%d pictures arrived", pictures)
	if (runs >= 20 && contested < runs/2) || (runs >= 100 && (fallbacks == 0 || pictures == 0)) {
		t.Error("that is too few")
	}
}

// threeHours has a fault about every 40 seconds, of each kind in turn.
func threeHours() search.Plan {
	plan := search.Plan{
		Seed: 1, Clients: 12, Operators: 4, Duration: 3 * time.Hour,
		Machines: slices.Repeat([]search.Machine{{MemoryGiB: 16}}, 5),
		Weather:  world.Weather{Loss: 1, Duplication: 1, Reordering: 1, Jitter: 5 * time.Millisecond},
	}
	random := rand.New(rand.NewPCG(1, 1))
	for at := time.Duration(0); at < plan.Duration; at += time.Duration(random.IntN(80_000)) * time.Millisecond {
		plan.Faults = append(plan.Faults, search.Fault{
			Kind: search.AllFaults[len(plan.Faults)%len(search.AllFaults)],
			At:   at, Lasts: time.Duration(random.IntN(20_000)) * time.Millisecond,
			Victim: random.IntN(16), Other: random.IntN(16),
		})
	}
	return plan
}

func TestThreeHoursOfFaultsHangNoRequest(t *testing.T) {
	if testing.Short() {
		t.Skip("takes ten seconds")
	}
	plan := threeHours()
	plan.Visitors = 2
	w, tally := search.Run(t, plan)

	t.Logf("%+v", tally)
	if tally.Finished < 3000 {
		t.Fatalf("too little was served: %+v", tally)
	}
	for _, cause := range []cluster.Cause{cluster.CauseExit, cluster.CauseRingAbort, cluster.CauseFrozen, cluster.CauseStalled, cluster.CauseNodeLost} {
		if !slices.ContainsFunc(w.Events(effect.EventRecovery, ""), func(n world.Event) bool { return n.Cause == cause }) {
			t.Errorf("nothing recovered from cause %s", cause)
		}
	}
	w.WantEvent(effect.EventPaused, "")
	w.WantEvent(effect.EventDisk, "")
	w.WantEvent(effect.EventUnload, "needs its memory")
	w.WantEvent(effect.EventUnload, "idle")
}

func BenchmarkThreeHours(b *testing.B) {
	var simulated time.Duration
	for b.Loop() {
		w, _ := search.Run(b, threeHours())
		simulated += w.Now()
	}
	b.ReportMetric(simulated.Seconds()/b.Elapsed().Seconds(), "simulated-s/s")
}

func TestIdleTrafficIsLinearInTheNodeCount(t *testing.T) {
	perPeer := func(size int) int {
		w := world.New(t, 1)
		for i := range size {
			w.Add(fmt.Sprintf("n%02d", i))
		}
		w.StartAll()
		w.Run(5 * time.Second)
		before := w.Nodes()[0].BytesSent()
		w.Run(10 * time.Second)
		return (w.Nodes()[0].BytesSent() - before) / (size - 1)
	}
	if few, many := perPeer(4), perPeer(16); few == 0 || many > few*11/10 {
		t.Fatalf("a node sends each peer %d bytes among 4 nodes, and %d among 16", few, many)
	}
}
