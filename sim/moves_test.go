package sim

import (
	"slices"
	"testing"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/core/effect"
	"exo/sim/internal/world"
)

// cutover is the longest pause of a stream whose instance moves with its caches.
const cutover = time.Second

func (c longChat) nodes() (names []string) {
	for _, shard := range instanceOf(c.client, c.id).Assignment.Shards {
		names = append(names, string(shard.Node))
	}
	return names
}

func (c longChat) awaitMove() {
	c.RunUntil("the move begins", func() bool { return instanceOf(c.client, c.id).Next != nil })
}

func (c longChat) awaitSuccessor(n *world.Node) *world.Runner {
	c.RunUntil("the successor starts", func() bool { return len(n.Runners()) > 0 })
	return n.Runners()[0]
}

func (c longChat) moves() int { return len(c.Events(effect.EventPlacement, "is moving")) }

func TestADrainedOrStoppedNodeHandsItsShardOverWithItsCache(t *testing.T) {
	for rank := range 2 {
		for _, stop := range []bool{false, true} {
			c := streamLongChat(t, large, "a", "b")
			spare, leaver, stayer := c.join("c", large), c.rank(rank).Node(), c.rank(1-rank)
			if stop {
				leaver.Shutdown()
			} else {
				c.client.Drain(leaver, true).WantDone()
			}

			c.WantWhole(cutover, c.stream)
			c.WantNoEvent(effect.EventRunnerFailed)
			wantAlive(t, stayer)
			if successor := c.rank(rank); successor.Node() != spare || successor.Computed > 100 || stayer.Computed != longPrompt {
				t.Fatalf("the successor on %s has computed %d tokens, and the other rank %d", successor.Node().Name, successor.Computed, stayer.Computed)
			}
			if len(leaver.Runners()) > 0 || leaver.Up() == stop {
				t.Fatalf("the node that left has %d runners, and is up: %t", len(leaver.Runners()), leaver.Up())
			}
			var kinds []core.IncidentKind
			for incident := range c.client.View().Incidents() {
				kinds = append(kinds, incident.Kind)
			}
			if !slices.Contains(kinds, core.InstanceMoved) || slices.Contains(kinds, core.InstanceFailed) {
				t.Fatalf("the incidents are %v", kinds)
			}
		}
	}
}

func TestAnInstanceMovesOntoOneNodeAndBackWhenTheOtherReturns(t *testing.T) {
	c := streamLongChat(t, tiny, "a", "b")
	b := c.rank(1).Node()
	b.Shutdown()
	c.RunUntil("it has stopped", func() bool { return !b.Up() })
	if len(c.nodes()) != 1 {
		t.Fatalf("it is on %v", c.nodes())
	}
	b.Start()
	c.WantWhole(cutover, c.stream)
	c.Run(10 * time.Minute)
	if len(c.nodes()) != 2 || c.moves() != 2 {
		t.Fatalf("it is on %v after %d moves", c.nodes(), c.moves())
	}
}

func TestARollingUpgradeCostsNoPrefill(t *testing.T) {
	c := streamLongChat(t, large, "a", "b", "c")
	for _, n := range c.Nodes() {
		if n != c.client {
			n.Shutdown()
			c.RunUntil("it has stopped", func() bool { return !n.Up() })
			c.StartAll()
		}
	}
	if c.stream.Ending != "" {
		t.Fatal("the stream has ended too soon to show anything")
	}
	c.WantWhole(cutover, c.stream)
}

func TestIdleNodesThatStopInTurnHandTheirCachesOnMasterIncluded(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b", "c")
	for _, n := range nodes {
		n.AddModel(large)
	}
	id := nodes[0].Serve(large, 2)
	w.WantWhole(smooth, chats(nodes[0], large, 1, 5)...)
	for i, n := range slices.Concat(nodes, nodes) {
		other := nodes[(i+1)%len(nodes)]
		n.Shutdown()
		w.RunUntil("it has stopped", func() bool { return !n.Up() })
		if took := w.Settle(); took > cutover || other.View().Condition(id) != core.Ready {
			t.Fatalf("after %s has stopped, the instance takes %s to be %s", n.Name, took, other.View().Condition(id))
		}
		w.StartAll()
	}
	w.WantNoEvent(effect.EventRunnerFailed)
}

func TestADrainedNodeKeepsWhatFitsNowhereElseUntilThereIsRoom(t *testing.T) {
	c := streamLongChat(t, large, "a", "b")
	drained := c.rank(1).Node()
	c.client.Drain(drained, true).WantDone()
	c.Run(5 * time.Second)
	c.rank(1).Kill("signal: killed")
	c.Receive(c.stream.Tokens+20, c.stream)

	c.join("c", large)
	c.Settle()
	if len(drained.Runners()) > 0 {
		t.Fatal("the drained node still has a runner")
	}
	c.client.Place(world.Model("big", 10*world.GiB), 1).Want(cluster.NoFit)
	c.client.Drain(drained, false).WantDone()
	c.client.Place(world.Model("big", 10*world.GiB), 1).WantDone()
}

func TestAnUnpluggedLaptopIsDrainedUnlessAnOperatorDecides(t *testing.T) {
	c := streamLongChat(t, large, "a", "b")
	laptop := c.rank(1).Node()
	c.join("c", large)
	laptop.RunOnBattery(true)
	c.WantWhole(cutover, c.stream)
	if len(laptop.Runners()) > 0 {
		t.Fatal("the laptop still has a runner")
	}
	wantAfter := func(onBattery, drained bool) {
		t.Helper()
		laptop.RunOnBattery(onBattery)
		if c.Run(time.Second); laptop.View().Nodes[0].Status.Drained != drained {
			t.Fatalf("on battery: %t, drained: %t", onBattery, !drained)
		}
	}
	wantAfter(false, false)
	wantAfter(true, true)
	c.client.Drain(laptop, false).WantDone()
	wantAfter(true, false)
	c.client.Drain(laptop, true).WantDone()
	wantAfter(false, true)
}

func TestALaptopAloneSaysThatItsDrainIsWhyNothingLoads(t *testing.T) {
	w := world.New(t, 1)
	laptop := w.Cluster("laptop")[0]
	laptop.AddModel(tiny)
	laptop.RunOnBattery(true)
	w.Run(time.Second)
	wantContains(t, laptop.Place(tiny, 1).Want(cluster.NoFit).Err.Reason, `with laptop, which is drained or on its battery: "exo drain --undo `+laptop.View().Self.Short())
	wantContains(t, laptop.Place(world.Model("huge", 900*world.GiB), 1).Want(cluster.NoFit).Err.Reason, "free memory is")
}

func TestWithoutMemoryForBothGenerationsADrainBreaksFirst(t *testing.T) {
	c := streamLongChat(t, world.Model("medium", 12*world.GiB), "a", "b")
	c.client.Drain(c.rank(1).Node(), true).WantDone()
	c.WantWhole(cold+5*time.Second, c.stream)
	if len(c.nodes()) != 1 || c.moves() != 0 {
		t.Fatalf("it is on %v after %d moves", c.nodes(), c.moves())
	}
}

func TestASuccessorThatFailsDisturbsNobody(t *testing.T) {
	c := streamLongChat(t, large, "a", "b")
	spare := c.join("c", large)
	spare.FailLoads = "MemoryError"
	c.client.Drain(c.rank(1).Node(), true).WantDone()
	c.Run(30 * time.Second)
	if c.moves() < 2 || c.moves() > 4 || c.stream.LongestPause > smooth {
		t.Fatalf("%d tries, and a pause of %s", c.moves(), c.stream.LongestPause)
	}
	spare.FailLoads = ""
	c.WantWhole(cutover, c.stream)
	if !slices.Contains(c.nodes(), "c") {
		t.Fatalf("it is on %v", c.nodes())
	}
}

func TestAMoveWhoseCachesAreLostStillEnds(t *testing.T) {
	c := streamLongChat(t, large, "a", "b")
	c.join("c", large)
	c.DropKVChunks(true)
	c.client.Drain(c.rank(1).Node(), true).WantDone()
	c.WantWhole(cold*7/10, c.stream)
	if !slices.Contains(c.nodes(), "c") {
		t.Fatalf("it is on %v", c.nodes())
	}
}

func TestASuccessorTakesOverFromANodeThatDiesDuringTheMove(t *testing.T) {
	c := streamLongChat(t, large, "a", "b")
	spare, leaver := c.join("c", large), c.rank(1).Node()
	c.client.Drain(leaver, true).WantDone()
	successor := c.awaitSuccessor(spare)
	leaver.Crash()
	c.WantWhole(6*time.Second+cold*6/10, c.stream)
	wantAlive(t, successor)
}

func TestASuccessorMayWarmUpForLongerThanItsNeighbourMayTakeToConnect(t *testing.T) {
	c := streamLongChat(t, large, "a", "b")
	spare, leaver := c.join("c", large), c.rank(1).Node()
	spare.Pace.WarmUp = time.Minute
	c.client.Drain(leaver, true).WantDone()
	successor := c.awaitSuccessor(spare)
	leaver.Crash()
	c.WantWhole(spare.Pace.WarmUp+6*time.Second+cold*6/10, c.stream)
	wantAlive(t, successor)
}

func TestAMoveBeginsAgainUnderANewMaster(t *testing.T) {
	c := streamLongChat(t, large, "a", "b")
	spare, leaver := c.join("c", large), c.rank(1).Node()
	spare.Pace.WarmUp = 10 * time.Second
	c.client.Drain(leaver, true).WantDone()
	c.awaitSuccessor(spare)
	c.client.Crash()
	c.Run(10 * time.Second)
	c.Settle()
	c.WantNoEvent(effect.EventRunnerFailed)
	if len(leaver.Runners()) > 0 || spare.View().Condition(c.id) != core.Ready {
		t.Fatalf("the drained node has %d runners, and the instance is %s", len(leaver.Runners()), spare.View().Condition(c.id))
	}
}

func TestMemoryIsReservedForBothGenerationsOfAMove(t *testing.T) {
	c := streamLongChat(t, large, "a", "b")
	c.join("c", large).Pace.WarmUp = 10 * time.Second
	c.client.Drain(c.rank(1).Node(), true).WantDone()
	c.awaitMove()
	c.client.Place(world.Model("big", 10*world.GiB), 1).Want(cluster.NoFit)
}

func TestATensorSplitLoadsItsSuccessorBeforeItBreaks(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b", "c")
	for _, n := range nodes {
		n.Pace.WarmUp = 10 * time.Second
	}
	id := nodes[0].ServeWith(tiny, 2, cluster.Options{Tensor: true})
	stream := nodes[0].Chat(world.Chat{Model: tiny, Answer: 300})
	w.Receive(5, stream)
	leaver := nodes[0].Rank(id, 1).Node()
	nodes[0].Drain(leaver, true).WantDone()
	w.WantWhole(cutover, stream)
	if len(leaver.Runners()) > 0 {
		t.Fatal("the drained node still has a runner")
	}
}

// withFasterNode has a model on a node with a bandwidth of 100 GB/s, and then adds another.
func withFasterNode(t *testing.T, percent int64) (longChat, *world.Node) {
	c := longChat{World: world.New(t, 1)}
	c.client = c.Add("a")
	c.client.Bandwidth = 100e9
	c.StartAll()
	c.id = c.client.Serve(world.Model("medium", 8*world.GiB), 1)
	fast := c.Add("b")
	fast.Bandwidth = percent * 1e9
	c.StartAll()
	return c, fast
}

func TestAnInstanceMovesOnlyToAClearlyFasterNode(t *testing.T) {
	for percent, want := range map[int64]string{120: "a", 200: "b"} {
		c, _ := withFasterNode(t, percent)
		c.Run(time.Hour)
		if !slices.Equal(c.nodes(), []string{want}) || c.moves() > 1 {
			t.Fatalf("beside a node of %d%%, it is on %v after %d moves", percent, c.nodes(), c.moves())
		}
	}
}

func TestNoInstanceMovesForAMeasurementOfTheSameHardware(t *testing.T) {
	c := longChat{World: world.New(t, 1)}
	busy, quiet := c.Add("a"), c.Add("b")
	busy.Chip, busy.Bandwidth, quiet.Chip, quiet.Bandwidth = "M4", 30e9, "M4", 100e9
	busy.Start()
	c.Settle()
	busy.Serve(world.Model("medium", 8*world.GiB), 1)
	c.StartAll()
	if c.Run(10 * time.Minute); c.moves() > 0 {
		t.Fatal("it has moved")
	}
}

func TestANodeThatComesAndGoesDrawsEverFewerMoves(t *testing.T) {
	for up, most := range map[time.Duration]int{20 * time.Second: 0, 2 * time.Minute: 6} {
		c, fast := withFasterNode(t, 200)
		for range time.Hour / (up + 10*time.Second) {
			c.Run(up)
			fast.Crash()
			c.Run(10 * time.Second)
			fast.Start()
		}
		if c.moves() > most || c.moves() < most/2 {
			t.Fatalf("%d moves to a node that is up for %s at a time", c.moves(), up)
		}
	}
}

func TestASuccessorKeepsNoCacheThatDamagedWeightsMayHaveFed(t *testing.T) {
	c := streamLongChat(t, large, "a", "b")
	spare, first := c.join("c", large), c.rank(0)
	c.client.Drain(c.rank(1).Node(), true).WantDone()
	successor := c.awaitSuccessor(spare)
	c.RunUntil("caches arrive", func() bool {
		report, _ := c.client.View().Report(instanceOf(c.client, c.id).Next, 1)
		return report.Phase.OnStandby()
	})
	first.FailVerification()
	if c.Run(time.Second); successor.Alive() {
		t.Fatal("a runner that was fed by damaged weights has taken over")
	}
}

func TestADrainStraightAfterAnotherStillTakesTheCachesAlong(t *testing.T) {
	c := streamLongChat(t, large, "a", "b")
	c.join("c", large)
	c.join("d", large)
	first, second := c.rank(0).Node(), c.rank(1).Node()
	first.Pace.Restart = 200 * time.Millisecond
	c.client.Drain(second, true).WantDone()
	c.RunUntil("the first is drained", func() bool { return len(second.Runners()) == 0 })
	c.client.Drain(first, true).WantDone()
	c.WantWhole(cutover, c.stream)
	if len(first.Runners()) > 0 {
		t.Fatal("the drained node still has a runner")
	}
}

func TestADrainTriesAnotherNodeThanTheOneThatFailed(t *testing.T) {
	c := streamLongChat(t, large, "a", "b")
	c.join("c", large).FailLoads = "MemoryError"
	c.join("d", large)
	c.client.Drain(c.rank(1).Node(), true).WantDone()
	c.WantWhole(cutover, c.stream)
	if c.Run(time.Minute); !slices.Contains(c.nodes(), "d") {
		t.Fatalf("it is on %v after %d moves", c.nodes(), c.moves())
	}
}

func TestFailedMovesByChoiceHoldNoDrainBack(t *testing.T) {
	c, fast := withFasterNode(t, 200)
	fast.FailLoads = "MemoryError"
	c.Run(20 * time.Minute)
	c.awaitMove()
	c.RunUntil("it fails", func() bool { return instanceOf(c.client, c.id).Next == nil })
	fast.FailLoads = ""
	c.client.Drain(c.client, true).WantDone()
	if c.Run(30 * time.Second); !slices.Equal(c.nodes(), []string{"b"}) {
		t.Fatalf("it is on %v after %d moves", c.nodes(), c.moves())
	}
}
