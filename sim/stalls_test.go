package sim

import (
	"testing"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
	"exo/sim/internal/world"
)

func TestStalledDecodingIsCaughtInTenSeconds(t *testing.T) {
	p := streamingPipeline(t, 3)
	p.rank(0).Wedge()
	p.wantRecovery(t, cluster.CauseStalled, 14*time.Second)
}

func TestSlowDecodingRaisesTheLimitForAStall(t *testing.T) {
	p := streamingPipeline(t, 1)
	p.a.Pace.DecodeStep = 2 * time.Second
	p.Receive(30, p.streams...)
	p.a.Pace.DecodeStep = 30 * time.Second
	p.Receive(32, p.streams...)
	p.WantNoEvent(effect.EventRunnerFailed)
}

func TestModelThatIsSlowFromItsFirstTokenIsNotStalled(t *testing.T) {
	p := streamingPipeline(t, 0)
	p.a.Pace.DecodeStep = 20 * time.Second
	p.WantWhole(21*time.Second, chats(p.client, tiny, 1, 5)...)
	p.WantNoEvent(effect.EventRunnerFailed)
}

func TestSilentStallMeetsTheBackstopOnRankZeroOnly(t *testing.T) {
	p := streamingPipeline(t, 0)
	rank0 := p.rank(0)
	p.Run(time.Hour)
	rank0.Wedge()
	p.Run(time.Hour) // Wedged, but with no work to show it.
	arrived := p.Now()
	p.streams = chats(p.client, tiny, 1, 5)

	p.wantRecovery(t, cluster.CauseStalled, 93*time.Second)
	failures := p.Events(effect.EventRunnerFailed, "")
	if took := failures[0].At - arrived; len(failures) != 1 || failures[0].Node != rank0.Node() || took.Round(100*time.Millisecond) != 90*time.Second {
		t.Fatalf("%d failures, the first by %s after %s", len(failures), failures[0].Node.Name, took)
	}
}

func TestImpatientClientsDoNotHideAStall(t *testing.T) {
	p := streamingPipeline(t, 0)
	p.rank(0).Wedge()
	for range 3 {
		s := p.client.Chat(world.Chat{Model: tiny, Answer: 1000})
		p.Run(30 * time.Second)
		s.Cancel()
		p.Run(2 * time.Second)
	}
	p.WantEvent(effect.EventRunnerFailed, "no rank made progress")
}

func TestSlowWorkThatAdvancesIsLeftAlone(t *testing.T) {
	w := world.New(t, 1)
	a, b, client := withSpareMaster(w)
	b.Pace.LoadLayer, b.Pace.WarmUp, a.Pace.WarmUp = 40*time.Second, 2*time.Minute, 2*time.Minute
	a.Pace.PrefillChunk = 20 * time.Second
	client.Place(tiny, 2).WantDone()
	early := client.Chat(world.Chat{Model: tiny, Answer: 5})
	if w.WantWhole(13*time.Minute, early); early.LongestPause < 12*time.Minute {
		t.Fatalf("starting took only %s", early.LongestPause)
	}

	s := client.Chat(world.Chat{Model: tiny, Prompt: 30_000, Answer: 5})
	w.WantWhole(11*time.Minute, s)
	if s.LongestPause < 10*time.Minute {
		t.Fatalf("the prefill took only %s", s.LongestPause)
	}
	w.WantNoEvent(effect.EventRunnerFailed)
}

func TestBusyNeighbourDelaysNoOtherModel(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	a.Serve(tiny, 1)
	long := a.Chat(world.Chat{Model: tiny, Prompt: 30_000, Answer: 5})
	queued := a.Chat(world.Chat{Model: tiny, Answer: 5})

	a.Serve(other, 1)
	w.WantWhole(smooth, chats(a, other, 1, 50)...)
	if long.Tokens+queued.Tokens > 0 {
		t.Fatal("the neighbour was not busy")
	}
	w.WantWhole(40*time.Second, long, queued)
}

func TestJobsWithoutTokensAreHealthyService(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	id := a.Serve(tiny, 1)
	for _, task := range []inference.Task{inference.Count, inference.Load} {
		a.Rank(id, 0).Kill("signal: killed")
		w.WantWhole(loading, a.Chat(world.Chat{Model: tiny, Task: task}))
		if w.Run(time.Millisecond); instanceOf(a, id).Failures != 0 {
			t.Fatalf("a job to %s did not clear the failure", task)
		}
	}

	w.ForgetEvents()
	countFor(w, a, 3*time.Minute)
	w.WantNoEvent(effect.EventRunnerFailed)
}

// countFor keeps the runner busy with jobs that overlap, and that move no counter.
func countFor(w *world.World, via *world.Node, d time.Duration) {
	for end := w.Now() + d; w.Now() < end; w.Run(60 * time.Millisecond) {
		via.Chat(world.Chat{Model: tiny, Task: inference.Count})
	}
}

func TestCountingDoesNotHideAStall(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a", "b")[0]
	id := a.Serve(tiny, 2)
	streams := chats(a, tiny, 1, 100)
	w.Receive(20, streams...)

	a.Rank(id, 1).Wedge()
	countFor(w, a, 20*time.Second)
	w.WantWhole(15*time.Second, streams...)
}
