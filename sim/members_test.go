package sim

import (
	"slices"
	"testing"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
	"exo/core/wire"
	"exo/sim/internal/world"
)

// fresh starts a machine with no settings for each name.
func fresh(w *world.World, names ...string) (nodes []*world.Node) {
	for _, name := range names {
		n := w.AddFresh(name)
		n.Start()
		nodes = append(nodes, n)
	}
	w.Run(3 * time.Second)
	return nodes
}

// invited is a cluster in which each node has invited the next.
func invited(w *world.World, names ...string) []*world.Node {
	nodes := fresh(w, names...)
	for i := range nodes[1:] {
		nodes[i].Admit(nodes[i+1])
	}
	w.Settle()
	return nodes
}

func wantMembers(t *testing.T, n *world.Node, names ...string) {
	t.Helper()
	if got := n.Members(); !slices.Equal(got, names) {
		t.Fatalf("%s counts %v as members, want %v", n.Name, got, names)
	}
}

func wantAlone(t *testing.T, n *world.Node) {
	t.Helper()
	if view := n.View(); len(view.Nodes) != 1 || len(view.State.Members) != 1 {
		t.Fatalf("%s is linked to %d nodes, in a session of %d", n.Name, len(view.Nodes)-1, len(view.State.Members))
	}
}

func restart(w *world.World, nodes ...*world.Node) {
	for _, n := range nodes {
		n.Crash()
	}
	for _, n := range nodes {
		n.Start()
	}
	w.Run(15 * time.Second)
}

func TestAnUninvitedNodeGetsNothing(t *testing.T) {
	w := world.New(t, 1)
	nodes := invited(w, "a", "b")
	stranger := w.AddFresh("stranger")
	stranger.Open, stranger.ForceMaster, w.Outsiders = true, true, []*world.Node{stranger}
	stranger.Start()
	id := nodes[0].Serve(tiny, 2)
	streams := chats(nodes[0], tiny, 2, 100)

	// Even a connection that the handshake should have refused is given nothing.
	for range 20 {
		stranger.Intrude(nodes[0])
		w.Run(500 * time.Millisecond)
	}

	w.WantWhole(time.Second, streams...)
	wantAlone(t, stranger)
	wantMembers(t, stranger, "stranger")
	wantMembers(t, nodes[0], "a", "b")
	stranger.Delete(id).Want(cluster.NotFound)
}

func TestOneCodeJoinsEveryMemberAndLastsOverRestarts(t *testing.T) {
	w := world.New(t, 1)
	nodes := invited(w, "a", "b")
	c := fresh(w, "c")[0]

	began := w.Now()
	nodes[0].Admit(c)
	if members := c.View().State.Members; len(members) != 3 {
		t.Fatalf("the join is answered in a session of %v", members)
	}
	w.Settle()
	if took := w.Now() - began; took > 2*time.Second {
		t.Fatalf("joining took %s", took)
	}
	c.Serve(tiny, 3)
	w.WantWhole(time.Second, chats(c, tiny, 1, 5)...)

	nodes[0].Crash() // The others have no pairing of their own.
	restart(w, nodes[1], c)
	w.Settle()
	wantMembers(t, c, "a", "b", "c")
}

func TestANodeThatJoinedByAnAddressFindsItsInviterAgain(t *testing.T) {
	w := world.New(t, 1)
	a, b := w.AddFresh("a"), w.AddFresh("b")
	b.Undiscoverable = true
	a.Start()
	a.Admit(b)
	w.Settle()
	restart(w, a, b)
	w.Settle()
}

func TestACodeIsUsedOnce(t *testing.T) {
	w := world.New(t, 1)
	nodes := fresh(w, "a", "b", "eve")
	a, b, eve := nodes[0], nodes[1], nodes[2]
	code := a.Invite()

	a.Ask(input.Guess{Node: eve.ID()}).Want("") // Its proof is slower than the other's.
	if got := b.Join(a, code); got != "" {
		t.Fatalf("the first use gives %q", got)
	}
	a.Ask(input.Redeem{Node: eve.ID(), Code: code}).Want(cluster.NotFound)
	if got := eve.Join(a, code); got != cluster.NotFound {
		t.Fatalf("a replay gives %q", got)
	}
	restart(w, a)
	if got := eve.Join(a, code); got != cluster.NotFound {
		t.Fatalf("a replay after a restart gives %q", got)
	}
	wantMembers(t, a, "a", "b")
	wantAlone(t, eve)
}

func TestACodeEndsWithTimeWithGuessesAndWithTheNextCode(t *testing.T) {
	w := world.New(t, 1)
	nodes := fresh(w, "a", "b")
	a, b := nodes[0], nodes[1]
	try := func(code string, want cluster.ErrorCode) {
		t.Helper()
		if got := b.Join(a, code); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}

	code := a.Invite()
	w.Run(core.InvitationLife)
	try(code, cluster.NotFound)

	code = a.Invite()
	for range core.MaxGuesses {
		try("wrong", cluster.Invalid)
	}
	try(code, cluster.Busy)

	code = a.Invite()
	a.Ask(input.Guess{Node: b.ID()}).Want("")
	next := a.Invite()
	a.Ask(input.Redeem{Node: b.ID(), Code: code}).Want(cluster.NotFound)
	wantMembers(t, a, "a")

	w.Run(core.InvitationLife - time.Second)
	for range core.MaxGuesses - 1 {
		try("wrong", cluster.Invalid)
	}
	try(next, "")
}

func TestJoiningTakesNoOtherComputerAlongUnasked(t *testing.T) {
	w := world.New(t, 1)
	laptop, beside := w.AddFresh("laptop"), w.AddFresh("beside")
	laptop.Computer, beside.Computer = "laptop", "laptop"
	w.StartAll()
	laptop.Ask(input.MayJoin{}).Want("")

	laptop.Admit(w.AddFresh("home"))
	laptop.Ask(input.MayJoin{}).Want(cluster.Conflict)
	laptop.Ask(input.MayJoin{Merge: true}).Want("")
	laptop.Ask(input.MayJoin{Inviter: "home"}).Want("")

	laptop.Remove(beside).Want("")
	laptop.Ask(input.MayJoin{Inviter: beside.ID(), Merge: true}).Want(cluster.Forbidden)
}

func TestNodesOnOneComputerNeedNoCodeAnywhereInTheCluster(t *testing.T) {
	w := world.New(t, 1)
	a, a2, b, b2 := w.AddFresh("a"), w.AddFresh("a2"), w.AddFresh("b"), w.AddFresh("b2")
	a.Computer, a2.Computer, b.Computer, b2.Computer = "A", "A", "B", "B"
	a.Start()
	a.Admit(b)
	w.StartAll()
	wantMembers(t, b2, "a", "a2", "b", "b2")

	a.Remove(b).Want("")
	wantMembers(t, a2, "a", "a2") // The computer was lost, with every node on it.
}

func TestRemovingAShardsNodeLosesNoStream(t *testing.T) {
	for _, lost := range []string{"the master", "a follower"} {
		t.Run(lost, func(t *testing.T) {
			w := world.New(t, 1)
			nodes := invited(w, "a", "b", "c")
			nodes[0].Serve(tiny, 3)
			i := slices.IndexFunc(nodes, func(n *world.Node) bool { return (n.Master() == n) == (lost == "the master") })
			laptop, via := nodes[i], nodes[(i+1)%3]
			streams := chats(via, tiny, 2, 100)
			w.Receive(10, streams...)

			call := via.Remove(laptop)
			call.Want("")
			if took := call.EndedAt - call.StartedAt; took > 100*time.Millisecond {
				t.Fatalf("the removal took %s", took)
			}

			w.Outsiders = []*world.Node{laptop}
			w.WantWhole(8*time.Second, append(streams, chats(via, tiny, 2, 10)...)...)
			w.Settle()
			wantAlone(t, laptop)
			var kinds []any
			for incident := range via.View().Incidents() {
				kinds = append(kinds, incident.Kind)
			}
			if !slices.Contains(kinds, any(core.NodeRemoved)) || slices.Contains(kinds, any(core.NodeLost)) {
				t.Fatalf("the timeline has %v", kinds)
			}
			if got := laptop.Join(via, via.Invite()); got != cluster.Forbidden {
				t.Fatalf("with a new code, the removed node gets %q", got)
			}
		})
	}
}

func TestARemovalReachesMembersThatWereOff(t *testing.T) {
	w := world.New(t, 1)
	nodes := invited(w, "a", "laptop", "z")
	a, laptop, z := nodes[0], nodes[1], nodes[2]
	laptop.Crash()
	z.Crash()
	a.Remove(laptop).Want("")
	a.Remove(laptop).Want("")
	restart(w, a, z) // Only the laptop had paired with z.
	a.Crash()

	restart(w, z, laptop)
	wantAlone(t, laptop)
	wantMembers(t, z, "a", "z")
}

func TestARemovalDuringASplitWinsOverAllThatTheRemovedNodeDid(t *testing.T) {
	w := world.New(t, 1)
	nodes := invited(w, "a", "b", "laptop")
	a, b, laptop := nodes[0], nodes[1], nodes[2]
	laptop.Ask(addKey("editor", 0)).Want("")
	accomplice := w.AddFresh("accomplice")
	w.Isolate(a)
	w.Run(10 * time.Second)

	a.Remove(laptop).Want("")
	laptop.Admit(accomplice)
	laptop.Ask(addKey("back-door", 0)).Want("")
	w.Outsiders = []*world.Node{a}
	b.Serve(tiny, 3)
	wantMembers(t, b, "a", "accomplice", "b", "laptop")

	w.Heal()
	w.Outsiders = []*world.Node{laptop, accomplice}
	w.RunUntil("the sides meet", func() bool { return len(a.View().Nodes) > 1 })
	w.WantWhole(10*time.Second, chats(a, tiny, 2, 10)...)
	w.Settle()
	for _, n := range []*world.Node{a, b} {
		wantMembers(t, n, "a", "b")
		wantKeys(t, n, "editor")
	}
	w.WantEvent(effect.EventAccess, "is no longer a member")
}

func TestNoPromptGoesThroughAMemberThatHasNotHeardOfARemoval(t *testing.T) {
	w := world.New(t, 1)
	a, b, laptop := w.AddFresh("a"), w.AddFresh("b"), w.AddFresh("laptop")
	a.NoWorker, b.ForceMaster = true, true
	a.Start()
	a.Admit(b, laptop)
	w.Settle()
	layout := []cluster.Pin{{Node: b.ID(), EndLayer: tiny.Layers / 2}, {Node: laptop.ID(), StartLayer: tiny.Layers / 2, EndLayer: tiny.Layers}}
	id := a.Submit(cluster.Command{Place: &cluster.Place{Card: tiny, Layout: layout}}).WantDone()
	w.Settle()

	w.Garble = func(_, _ *world.Node, m wire.Message) bool { _, access := m.(*wire.Access); return access }
	call := a.Remove(laptop)
	w.Run(time.Second)
	stream := chats(a, tiny, 1, 5)[0]
	w.Run(5 * time.Second)
	if call.Answer != nil || stream.Tokens > 0 || b.View().Condition(id) != core.Ready {
		t.Fatalf("before b knows, the call has %+v and the stream %d tokens", call.Answer, stream.Tokens)
	}

	w.Garble = nil
	call.Want("")
	w.WantWhole(12*time.Second, stream)
}

func TestANewIdentityBringsNoRemovalOfTheOldOneAlong(t *testing.T) {
	w := world.New(t, 1)
	nodes := invited(w, "a", "b", "laptop")
	a, b, laptop := nodes[0], nodes[1], nodes[2]
	a.Remove(laptop).Want("")
	laptop.Remove(a).Want("") // To it they only seem to be off.
	laptop.Remove(b).Want("")

	found := laptop.Reborn("found")
	found.Start()
	found.Ask(input.MayJoin{Inviter: a.ID()}).Want("")
	a.Admit(found)
	w.Settle()
	for _, n := range []*world.Node{a, b, found} {
		wantMembers(t, n, "a", "b", "found")
	}
}

func TestOnlyAnotherMemberCanBeRemoved(t *testing.T) {
	w := world.New(t, 1)
	nodes := fresh(w, "a", "stranger")
	nodes[0].Remove(nodes[0]).Want(cluster.Invalid)
	nodes[0].Remove(nodes[1]).Want(cluster.NotFound)
}

func TestAClusterKeyIsAStandingInvitationUntilItIsReplaced(t *testing.T) {
	w := world.New(t, 1)
	fleet := w.Cluster("a", "b", "old")
	a, b, old, laptop := fleet[0], fleet[1], fleet[2], w.AddFresh("laptop")
	a.Admit(laptop)
	w.Settle()
	wantMembers(t, laptop, "a", "b", "laptop", "old")

	a.ClusterKey, b.ClusterKey, w.Outsiders = "new", "new", []*world.Node{old}
	restart(w, a, b)
	w.Settle()
	wantMembers(t, laptop, "a", "b", "laptop")
	wantAlone(t, old)

	a.Remove(b).Want("")
	restart(w, b)
	wantAlone(t, b)
}

func TestAClusterKeyShutsOutTheRestOfItsComputer(t *testing.T) {
	w := world.New(t, 1)
	a, b := w.AddFresh("a"), w.AddFresh("b")
	a.Computer, b.Computer = "one", "one"
	w.StartAll()
	a.ClusterKey = "key"
	restart(w, a)
	wantAlone(t, a)
}

func TestOpenNodesLinkOnlyWithEachOtherAndOnlyWhileOpen(t *testing.T) {
	w := world.New(t, 1)
	a, b, closed := w.AddFresh("a"), w.AddFresh("b"), w.AddFresh("closed")
	a.Open, b.Open, w.Outsiders = true, true, []*world.Node{closed}
	w.StartAll()
	b.Ask(addKey("theirs", 0)).Want("")
	wantKeys(t, a, "theirs")
	wantAlone(t, closed)

	a.Admit(closed)
	w.Run(5 * time.Second)
	wantMembers(t, closed, "a", "closed")

	a.Open = false
	restart(w, a)
	wantAlone(t, b)
	wantKeys(t, a)
}

func TestARemovalDoesNotKeepTheKeysOfOtherOpenNodes(t *testing.T) {
	w := world.New(t, 1)
	a, b, c := w.AddFresh("a"), w.AddFresh("b"), w.AddFresh("c")
	a.Open, b.Open, c.Open = true, true, true
	w.StartAll()
	b.Ask(addKey("theirs", 0)).Want("")
	a.Remove(c).Want("")
	wantKeys(t, a, "theirs")

	a.Open = false
	restart(w, a)
	wantKeys(t, a)
}
