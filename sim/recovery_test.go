package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"exo/core"
	"exo/core/effect"
	"exo/core/wire"
	"exo/sim/internal/world"
)

// A pipeline is a model on two nodes, with clients streaming from it through a third.
type pipeline struct {
	*world.World
	a, b, client *world.Node
	id           wire.InstanceID
	streams      []*world.Stream
}

func streamingPipeline(t *testing.T, clients int) pipeline {
	p := pipeline{World: world.New(t, 1)}
	p.a, p.b, p.client = withSpareMaster(p.World)
	p.id = p.client.Serve(tiny, 2)
	p.streams = chats(p.client, tiny, clients, 100)
	p.Receive(25, p.streams...)
	return p
}

func (p pipeline) rank(rank int) *world.Runner { return p.client.Rank(p.id, rank) }

// wantRecovery wants every stream whole, resumed after a verdict with the given cause.
func (p pipeline) wantRecovery(t *testing.T, cause wire.Cause, longestPause time.Duration) {
	t.Helper()
	p.WantWhole(longestPause, p.streams...)
	if recovery := p.WantNoted(effect.NoteRecovery, ""); recovery.Cause != cause {
		t.Fatalf("recovered from %s, not %s", recovery.Cause, cause)
	}
	if resumed := p.Notes(effect.NoteResume, ""); len(resumed) != len(p.streams) {
		t.Fatalf("%d resumptions of %d streams", len(resumed), len(p.streams))
	}
}

func TestRingAbortRebuildsAndResumes(t *testing.T) {
	p := streamingPipeline(t, 4)
	before := instanceOf(p.a, p.id).Assignment
	p.Cut(p.a, p.b)
	p.After(3*time.Second, p.Heal)
	p.rank(1).AbortRing(54)

	p.wantRecovery(t, wire.CauseRingAbort, 6*time.Second)
	p.WantNoted(effect.NoteVerdict, "errno 54")
	after := instanceOf(p.a, p.id)
	want := []wire.Diagnostic{
		{Kind: wire.RingSocketError, Line: "[ring] Receiving from socket 51 failed with errno 54", Errno: 54},
		{Kind: wire.RingAborted, Line: "[ring] Too many send/recv errors. Aborting..."},
	}
	if !slices.Equal(after.LastFailure.Diagnostics, want) {
		t.Fatalf("the diagnostics are %+v", after.LastFailure.Diagnostics)
	}
	if after.Assignment.Shards[0].RingPort == before.Shards[0].RingPort {
		t.Fatal("the new generation has the old one's port")
	}
}

func TestRingAbortWithNoNetworkFault(t *testing.T) {
	p := streamingPipeline(t, 4)
	p.rank(0).AbortRing(14)
	p.wantRecovery(t, wire.CauseRingAbort, 3*time.Second)
}

func TestRingAbortInTodaysWording(t *testing.T) {
	p := streamingPipeline(t, 4)
	p.Cut(p.a, p.b)
	p.After(3*time.Second, p.Heal)
	p.wantRecovery(t, wire.CauseRingAbort, 6*time.Second)
	p.WantNoted(effect.NoteVerdict, "Failing pending tasks")
}

func TestWarningsStopNothing(t *testing.T) {
	p := streamingPipeline(t, 4)
	p.rank(1).Print(
		"[ring] Receiving from socket 51 failed with errno 14",
		"UserWarning: resource_tracker: There appear to be 1 leaked semaphore objects",
		"a template that mentions [ring] Too many send/recv errors. Aborting...",
	)
	p.WantWhole(smooth, p.streams...)
	p.WantNotNoted(effect.NoteVerdict)
}

func TestKilledRankIsReplacedAtOnce(t *testing.T) {
	for rank := range 2 {
		p := streamingPipeline(t, 4)
		p.rank(rank).Kill("signal: killed")
		p.wantRecovery(t, wire.CauseExit, 2*time.Second)
	}
}

func TestRunnerThatVanishesWithStatusZeroHasFailed(t *testing.T) {
	p := streamingPipeline(t, 0)
	p.rank(1).Kill("exit status 0")
	p.Run(time.Second)
	p.WantNoted(effect.NoteVerdict, "exit status 0")
	p.WantWhole(2*time.Second, chats(p.client, tiny, 1, 5)...)
}

func TestFrozenRankIsKilledWithoutBeingAsked(t *testing.T) {
	for rank := range 2 {
		p := streamingPipeline(t, 3)
		frozen := p.rank(rank)
		frozen.Freeze()
		p.wantRecovery(t, wire.CauseFrozen, 8*time.Second)
		if frozen.Alive() {
			t.Fatal("the frozen runner is still there")
		}
	}
}

func TestRankThatWorksWithoutHeartbeatsIsNotFrozen(t *testing.T) {
	p := streamingPipeline(t, 3)
	p.rank(1).Silence(true)
	p.WantWhole(smooth, p.streams...)
	p.WantNotNoted(effect.NoteVerdict)
}

func TestLostNodeMeansANewPlacementOnTheRest(t *testing.T) {
	for rank := range 2 {
		p := streamingPipeline(t, 4)
		p.rank(rank).Node().Crash()
		p.wantRecovery(t, wire.CauseNodeLost, 8*time.Second)
		if shards := instanceOf(p.client, p.id).Assignment.Shards; len(shards) != 1 {
			t.Fatalf("the shards are %+v", shards)
		}
	}
}

func TestStreamEndsWithTheReasonWhenNothingFitsAnyMore(t *testing.T) {
	w := world.New(t, 1)
	a, b, client := withSpareMaster(w)
	id := a.Serve(large, 1)
	s := client.Chat(world.Chat{Model: large, Answer: 100})
	w.Receive(5, s)
	b.Crash()

	if took := w.Await(s); took > 40*time.Second || s.Refusal.Code != wire.Unavailable {
		t.Fatalf("after %s: %+v", took, s.Refusal)
	}
	wantContains(t, s.Refusal.Reason, "8.3 GiB short")
	w.StartAll()
	if condition := a.View().Condition(id); condition != core.Ready {
		t.Fatalf("with the node back, the model is %s", condition)
	}
}

func TestStalledDecodingIsCaughtInTenSeconds(t *testing.T) {
	p := streamingPipeline(t, 3)
	p.rank(0).Wedge()
	p.wantRecovery(t, wire.CauseStalled, 14*time.Second)
}

func TestSlowDecodingRaisesTheLimitForAStall(t *testing.T) {
	p := streamingPipeline(t, 1)
	p.a.Pace.DecodeStep = 2 * time.Second
	p.Receive(30, p.streams...)
	p.a.Pace.DecodeStep = 30 * time.Second
	p.Receive(32, p.streams...)
	p.WantNotNoted(effect.NoteVerdict)
}

func TestModelThatIsSlowFromItsFirstTokenIsNotStalled(t *testing.T) {
	p := streamingPipeline(t, 0)
	p.a.Pace.DecodeStep = 20 * time.Second
	p.WantWhole(21*time.Second, chats(p.client, tiny, 1, 5)...)
	p.WantNotNoted(effect.NoteVerdict)
}

func TestSilentStallMeetsTheBackstopOnRankZeroOnly(t *testing.T) {
	p := streamingPipeline(t, 0)
	rank0 := p.rank(0)
	p.Run(time.Hour)
	rank0.Wedge()
	p.Run(time.Hour) // Wedged, but with no work to show it.
	arrived := p.Now()
	p.streams = chats(p.client, tiny, 1, 5)

	p.wantRecovery(t, wire.CauseStalled, 93*time.Second)
	verdicts := p.Notes(effect.NoteVerdict, "")
	if took := verdicts[0].At - arrived; len(verdicts) != 1 || verdicts[0].Node != rank0.Node() || took.Round(100*time.Millisecond) != 90*time.Second {
		t.Fatalf("%d verdicts, the first by %s after %s", len(verdicts), verdicts[0].Node.Name, took)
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
	p.WantNoted(effect.NoteVerdict, "no rank made progress")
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
	w.WantNotNoted(effect.NoteVerdict)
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

func TestManyRequestsThroughSeveralNodesWithCancellations(t *testing.T) {
	p := streamingPipeline(t, 0)
	var kept, cancelled []*world.Stream
	for i := range 64 {
		s := p.Nodes()[i%3].Chat(world.Chat{Model: tiny, Answer: 30})
		if i%4 == 0 {
			cancelled = append(cancelled, s)
			p.After(time.Duration(i)*100*time.Millisecond, s.Cancel)
		} else {
			kept = append(kept, s)
		}
	}
	p.After(5*time.Second, func() { p.rank(1).Kill("signal: killed") })

	p.WantWhole(30*time.Second, kept...)
	p.WantNoted(effect.NoteResume, "")
	if jobs := p.rank(0).Jobs(); jobs != 0 || slices.ContainsFunc(cancelled, func(s *world.Stream) bool { return s.Ending != world.Cancelled }) {
		t.Fatalf("%d jobs are left, or a cancellation came too late", jobs)
	}
}

func TestRequestThatKillsEveryRunnerHarmsNoOther(t *testing.T) {
	p := streamingPipeline(t, 3)
	for range 4 { // Its client keeps trying, which must not park the model.
		poisoned := p.client.Chat(world.Chat{Model: tiny, Answer: 5, Poison: true})
		p.Await(poisoned)
		wantContains(t, poisoned.Refusal.Reason, "failed 3 times with this request")
	}

	p.WantWhole(30*time.Second, p.streams...)
	p.WantWhole(5*time.Second, chats(p.client, tiny, 1, 5)...)
}

func TestStreamOfDeadlyRequestsParksNothing(t *testing.T) {
	p := streamingPipeline(t, 0)
	for i := range 8 { // Each client leaves before its request has had to run alone.
		poisoned := p.client.Chat(world.Chat{Model: tiny, Answer: 5, Poison: true})
		p.RunUntil("the runner dies", func() bool { return len(p.Notes(effect.NoteVerdict, "segmentation")) > i || poisoned.Ending != "" })
		poisoned.Cancel()
	}

	p.WantWhole(4*time.Second, chats(p.client, tiny, 1, 5)...)
	if deaths := len(p.Notes(effect.NoteVerdict, "segmentation")); deaths != 8 {
		t.Fatalf("the runner died %d times", deaths)
	}
}

func TestDeadlyRequestDoesNotSendAModelAwayFromItsFiles(t *testing.T) {
	w := world.New(t, 1)
	a, b := w.Add("a"), w.Add("b")
	a.Shelve(tiny)
	w.StartAll()
	a.Serve(tiny, 1)

	for range 3 { // OpenAI's clients try again twice.
		w.Await(b.Chat(world.Chat{Model: tiny, Answer: 5, Poison: true}))
	}

	w.WantWhole(6*time.Second, chats(b, tiny, 1, 5)...)
	if shelf := b.View().Nodes[0].Reading.Shelf; len(shelf.Models) > 0 || len(w.Notes(effect.NoteVerdict, "")) != 9 {
		t.Fatalf("b has downloaded %d models, after %d verdicts", len(shelf.Models), len(w.Notes(effect.NoteVerdict, "")))
	}
}

func TestLongStreamOutlivesAnyNumberOfUnrelatedFailures(t *testing.T) {
	p := streamingPipeline(t, 0)
	streams := chats(p.client, tiny, 4, 700)
	for kill := 1; kill <= 6; kill++ {
		p.RunUntil("a stream has come further", func() bool { return streams[0].Tokens >= 100*kill || streams[0].Ending != "" })
		p.rank(kill % 2).Kill("signal: killed")
		p.Run(5 * time.Second)
	}

	p.WantWhole(4*time.Second, streams...)
	if resumed := p.Notes(effect.NoteResume, ""); len(resumed) != 6*len(streams) {
		t.Fatalf("%d resumptions", len(resumed))
	}
}

func TestOldFailuresAreForgottenWhenTheirNodeIsLost(t *testing.T) {
	w := world.New(t, 1)
	a, b, client := withSpareMaster(w)
	id := client.Serve(tiny, 1)
	for range 4 {
		client.Rank(id, 0).Kill("signal: killed")
		w.Run(time.Second)
		w.Settle()
	}
	if failures := instanceOf(client, id).Failures; failures != 4 {
		t.Fatalf("%d failures were counted", failures)
	}
	w.Run(time.Hour)

	client.Rank(id, 0).Node().Crash()
	w.Run(6 * time.Second)
	w.Settle()
	slices.Concat(a.Runners(), b.Runners())[0].Kill("signal: killed")

	w.WantWhole(2*time.Second, chats(client, tiny, 1, 5)...)
}

func TestLoadThatAlwaysFailsIsRetriedWithBackoffThenParked(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	a.FailLoads = "ValueError: unknown tensor"
	id := a.Place(tiny, 1).WantDone()
	s := a.Chat(world.Chat{Model: tiny, Answer: 5})
	w.Await(s)

	wantContains(t, s.Refusal.Reason, "failed 5 times in a row, last on node a, the runner raised ValueError: unknown tensor")
	w.Run(time.Hour)
	var waits []time.Duration
	verdicts := w.Notes(effect.NoteVerdict, "")
	for i := range verdicts[1:] {
		waits = append(waits, (verdicts[i+1].At - verdicts[i].At).Truncate(time.Second))
	}
	if want := []time.Duration{0, time.Second, 2 * time.Second, 4 * time.Second}; !slices.Equal(waits, want) {
		t.Fatalf("the retries came after %v", waits)
	}

	a.FailLoads = ""
	if again := a.Submit(wire.Command{Place: &wire.Place{Card: tiny, Reuse: true}}).WantDone(); again != id {
		t.Fatalf("asking again made %s", again)
	}
	w.WantWhole(3*time.Second, chats(a, tiny, 1, 5)...)
}

func TestNodeThatKeepsFailingIsPassedOver(t *testing.T) {
	w := world.New(t, 1)
	broken, sound := w.Add("a"), w.Add("b")
	broken.Memory, broken.FailLoads = 64*world.GiB, "ImportError"
	w.StartAll()

	if id := sound.Serve(tiny, 1); sound.Rank(id, 0).Node() != sound || len(w.Notes(effect.NoteVerdict, "ImportError")) != 3 {
		t.Fatalf("it runs on %s", sound.Rank(id, 0).Node().Name)
	}
}

func TestHealthyServiceResetsTheCountOfFailures(t *testing.T) {
	p := streamingPipeline(t, 0)
	for range 10 {
		p.rank(1).Kill("signal: killed")
		p.Run(time.Millisecond)
		p.WantWhole(2*time.Second, chats(p.client, tiny, 1, 5)...)
	}
}

func TestStuckStartupFailsAfterItsPhasesLimit(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	a.Pace.LoadLayer = time.Hour
	a.Place(tiny, 1).WantDone()
	w.Run(125 * time.Second)
	w.WantNoted(effect.NoteVerdict, "no progress for 2m0s in phase loading")
}

func TestRankFrozenInWarmUpDoesNotWaitOutThatPhasesLimit(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	a.Pace.WarmUp = 10 * time.Second
	id := a.Place(tiny, 1).WantDone()
	w.Run(5 * time.Second)
	a.Rank(id, 0).Freeze()

	w.WantWhole(75*time.Second, chats(a, tiny, 1, 5)...)
	w.WantNoted(effect.NoteVerdict, "used no CPU for 1m0s in phase warming_up")
}

func TestFailedDownloadParksWithTheHubsAnswer(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	a.FailDownloads("403: accept the model's terms")
	id := a.Place(tiny, 1).WantDone()
	w.Settle()
	wantContains(t, instanceOf(a, id).Waiting, "accept the model's terms")
}

func TestUnreadableFailureReportIsDroppedAndSentAgain(t *testing.T) {
	p := streamingPipeline(t, 4)
	until := p.Now() + 3*time.Second
	p.Garble = func(_, to *world.Node, m wire.Message) bool {
		_, isReading := m.(*wire.Reading)
		return isReading && to == p.client && p.Now() < until
	}
	p.rank(1).AbortRing(54)

	p.WantWhole(8*time.Second, p.streams...)
	if note := p.WantNoted(effect.NoteUnreadable, ""); note.Node != p.client.Master() {
		t.Fatalf("%s, not the master, dropped a message", note.Node.Name)
	}
}

func TestAnyMessageMayBeUnreadable(t *testing.T) {
	w := world.New(t, 1)
	seen := map[string]int{}
	w.Garble = func(_, _ *world.Node, m wire.Message) bool {
		kind := fmt.Sprintf("%T", m)
		seen[kind]++
		return seen[kind] <= 2
	}
	a, b, client := withSpareMaster(w)
	id := a.Serve(tiny, 2)
	streams := chats(client, tiny, 3, 100)
	w.Receive(10, streams...)
	a.Rank(id, 0).Kill("signal: killed")
	w.WantWhole(10*time.Second, streams...)
	b.Shutdown()
	w.Run(time.Second)
	w.Settle()

	if len(seen) != 12 || len(w.Notes(effect.NoteUnreadable, "")) < len(seen) {
		t.Fatalf("garbled only %v", seen)
	}
}

func TestRequestEndsWhenItsOutputCanNeverBeRead(t *testing.T) {
	p := streamingPipeline(t, 1)
	p.Garble = func(_, _ *world.Node, m wire.Message) bool { return wire.LaneOf(m) == wire.PayloadLane }
	p.Await(p.streams...)
	wantContains(t, p.streams[0].Refusal.Reason, "came to nothing")
	if jobs := p.rank(0).Jobs(); jobs != 0 {
		t.Fatalf("the runner still holds %d jobs", jobs)
	}
}

func TestJobsOfADeadOwnerAreStopped(t *testing.T) {
	p := streamingPipeline(t, 0)
	runner := p.rank(0)
	p.Receive(1, chats(p.client, tiny, 2, 10_000)...)
	p.client.Crash()
	if took := p.RunUntil("the jobs are gone", func() bool { return runner.Jobs() == 0 }); took > 5*time.Second {
		t.Fatalf("it took %s", took)
	}
}
