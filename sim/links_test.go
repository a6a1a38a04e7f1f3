package sim

import (
	"testing"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/core/effect"
	"exo/sim/internal/world"
)

// A linked pair is a model that prefills on p and q, and decodes on d and e, split at another layer.
// Clients come through the master, which holds no shards.
type linkedPair struct {
	*world.World
	client          *world.Node
	nodes           map[string]*world.Node
	prefill, decode cluster.InstanceID
}

func linked(t *testing.T) linkedPair {
	p := linkedPair{World: world.New(t, 1), nodes: map[string]*world.Node{}}
	for _, name := range []string{"d", "e", "p", "q", "r", "z"} {
		p.nodes[name] = p.Add(name)
		p.nodes[name].Disaggregation = true
	}
	p.client = p.nodes["z"]
	p.client.NoWorker, p.client.ForceMaster = true, true
	p.StartAll()
	p.prefill, p.decode = p.pin("p", 10, "q"), p.pin("d", 20, "e")
	p.client.Link("link", []cluster.InstanceID{p.prefill}, []cluster.InstanceID{p.decode}).Want("")
	return p
}

// pin serves the model on one node up to a layer, and on another from there.
func (p linkedPair) pin(first string, cut int, second string) cluster.InstanceID {
	layout := []cluster.Pin{{Node: p.nodes[first].ID(), EndLayer: cut, Runner: first}}
	if cut < tiny.Layers {
		layout = append(layout, cluster.Pin{Node: p.nodes[second].ID(), StartLayer: cut, EndLayer: tiny.Layers, Runner: second})
	}
	id := p.client.Submit(cluster.Command{Place: &cluster.Place{Card: tiny, Layout: layout}}).WantDone()
	p.RunUntil("it is ready", func() bool { return p.client.View().Condition(id) == core.Ready })
	p.Run(time.Second)
	return id
}

func (p linkedPair) ask(tokens int) *world.Stream {
	return p.client.Chat(world.Chat{Model: tiny, Prompt: tokens, Answer: 10})
}

func (p linkedPair) prefilled(id cluster.InstanceID) int { return p.client.Rank(id, 0).Prefilled }

func (p linkedPair) midTransfer() *world.Stream {
	s := p.ask(20_000)
	p.RunUntil("half of it is read", func() bool { return p.prefilled(p.prefill) >= 10_000 })
	return s
}

func TestALongPromptIsPrefilledRemotelyWhileStreamsGoOn(t *testing.T) {
	p := linked(t)
	streams := chats(p.client, tiny, 3, 200)
	p.Receive(5, streams...)

	p.WantWhole(10*time.Second, p.ask(8000))
	p.WantWhole(500*time.Millisecond, streams...)

	if here, there := p.prefilled(p.decode), p.prefilled(p.prefill); here != 3*20 || there != 8000 {
		t.Fatalf("the decoder read %d tokens, and its helper %d", here, there)
	}
	p.WantNoEvent(effect.EventPrefillFallback, effect.EventRunnerFailed)
}

func TestALinkedInstanceCachesAPromptUnderItsSalt(t *testing.T) {
	p := linked(t)
	p.WantWhole(10*time.Second, p.client.Chat(world.Chat{Model: tiny, Prompt: 8000, Answer: 10, CacheSalt: "ann"}))
	if salt := p.client.Rank(p.prefill, 0).Latest.CacheSalt; salt != "ann" {
		t.Fatalf("it was prefilled under the salt %q", salt)
	}
}

func TestALinkedInstancePrefillsOnTheCallersShare(t *testing.T) {
	p := linked(t)
	p.WantWhole(10*time.Second, p.client.Chat(world.Chat{Model: tiny, Prompt: 8000, Answer: 10, Caller: "ann", Group: "first"}))
	if got := p.client.Rank(p.prefill, 0).Latest; got.Caller != "ann" || got.Group != "first" {
		t.Fatalf("it was prefilled for caller %q, in group %q", got.Caller, got.Group)
	}
}

func TestTheLeastBusyLinkedInstancePrefills(t *testing.T) {
	p := linked(t)
	second := p.pin("r", tiny.Layers, "")
	p.client.Link("link", []cluster.InstanceID{p.prefill, second}, []cluster.InstanceID{p.decode}).Want("")

	p.WantWhole(8*time.Second, p.ask(5000), p.ask(5000))

	if p.prefilled(p.prefill) != 5000 || p.prefilled(second) != 5000 {
		t.Fatalf("they read %d and %d tokens", p.prefilled(p.prefill), p.prefilled(second))
	}
}

func TestWaitingBehindAnotherPromptIsNoStall(t *testing.T) {
	p := linked(t)
	second := p.pin("r", tiny.Layers, "")
	p.client.Link("other", []cluster.InstanceID{p.prefill}, []cluster.InstanceID{second}).Want("")

	p.WantWhole(6*time.Minute, p.ask(150_000), p.ask(150_000))

	p.WantNoEvent(effect.EventPrefillFallback, effect.EventRunnerFailed)
}

func TestLosingThePrefillSideCostsOnlyTime(t *testing.T) {
	for name, fault := range map[string]struct {
		strike func(linkedPair)
		why    string
		delay  time.Duration
	}{
		"killed":  {func(p linkedPair) { p.client.Rank(p.prefill, 1).Kill("signal: killed") }, "has failed", time.Second},
		"crashed": {func(p linkedPair) { p.nodes["p"].Crash() }, "out of reach", 6 * time.Second},
		"wedged":  {func(p linkedPair) { p.client.Rank(p.prefill, 0).Wedge() }, "no progress", 33 * time.Second},
		"deleted": {func(p linkedPair) { p.client.Delete(p.prefill) }, "has failed", time.Second},
		"cut off": {func(p linkedPair) { p.NoRelays = true; p.Cut(p.nodes["q"], p.nodes["e"]) }, "has arrived", 17 * time.Second},
		"lost":    {func(p linkedPair) { p.DropKVChunks(true) }, "has arrived", 17 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			p := linked(t)
			decoder, s := p.client.Rank(p.decode, 0), p.midTransfer()
			fault.strike(p)

			p.WantWhole(24*time.Second+fault.delay, s)

			p.WantEvent(effect.EventPrefillFallback, fault.why)
			p.WantNoEvent(effect.EventResume)
			if !decoder.Alive() || decoder.Prefilled < 10_000 || decoder.Prefilled > 11_000 {
				t.Fatalf("the decoder read %d tokens itself", decoder.Prefilled)
			}
		})
	}
}

func TestLosingTheDecodeSideFreesThePrefillSideAndResumes(t *testing.T) {
	for name, strike := range map[string]func(linkedPair){
		"killed":  func(p linkedPair) { p.client.Rank(p.decode, 1).Kill("signal: killed") },
		"crashed": func(p linkedPair) { p.nodes["d"].Crash() },
	} {
		t.Run(name, func(t *testing.T) {
			p := linked(t)
			helper, s := p.client.Rank(p.prefill, 0), p.midTransfer()
			strike(p)

			p.WantWhole(45*time.Second, s)

			p.WantEvent(effect.EventResume, "")
			if !helper.Alive() || helper.Jobs() > 0 || helper.Prefilled > 37_000 {
				t.Fatalf("the helper holds %d jobs, and has read %d tokens", helper.Jobs(), helper.Prefilled)
			}
		})
	}
}

func TestCancellingStopsTheLinkedInstanceToo(t *testing.T) {
	p := linked(t)
	p.midTransfer().Cancel()
	p.Run(100 * time.Millisecond)
	if jobs := p.client.Rank(p.prefill, 0).Jobs(); jobs > 0 {
		t.Fatalf("it holds %d jobs", jobs)
	}
}

func TestANodeWithoutTheFeatureIsSentNoPrompt(t *testing.T) {
	p := linked(t)
	p.nodes["r"].Crash()
	p.nodes["r"].Disaggregation = false
	p.nodes["r"].Start()
	p.Settle()
	plain := p.pin("r", tiny.Layers, "")
	p.client.Link("link", []cluster.InstanceID{plain}, []cluster.InstanceID{p.decode}).Want("")
	p.client.Delete(p.prefill).Want("")

	p.WantWhole(4*time.Second, p.ask(3000))

	p.WantNoEvent(effect.EventRemotePrefill)
	wantContains(t, p.client.View().LinkProblem(plain), "node r runs without --disaggregation")
}

func TestLinksAreCheckedAndLastAsRecordsDo(t *testing.T) {
	p := linked(t)
	one, two, stranger := []cluster.InstanceID{p.prefill}, []cluster.InstanceID{p.decode}, []cluster.InstanceID{p.client.Serve(other, 1)}
	p.client.Link("x", one, []cluster.InstanceID{"nothing"}).Want(cluster.NotFound)
	for _, decode := range [][]cluster.InstanceID{nil, one, stranger} {
		p.client.Link("x", one, decode).Want(cluster.Invalid)
	}
	p.client.Link("never made", nil, nil).Want("")

	// A node that was away when the link was removed does not bring it back.
	p.nodes["r"].Crash()
	p.client.Link("link", nil, nil).Want("")
	p.client.Link("back", two, one).Want("")
	for _, node := range p.Nodes() {
		node.Crash()
	}
	p.StartAll()
	for _, node := range p.Nodes() {
		if links := node.View().State.LiveLinks(); len(links) != 1 || links[0].ID != "back" {
			t.Fatalf("%s has %+v", node.Name, links)
		}
	}

	p.client.Delete(p.prefill).Want("")
	if links := p.client.View().State.LiveLinks(); len(links) > 0 {
		t.Fatalf("%+v is left", links)
	}
}

func TestAPairIsPreviewedOnSeparateNodes(t *testing.T) {
	p := linked(t)
	prefill, decode, err := p.client.View().PreviewPair(large, cluster.Options{})
	if err != nil || len(prefill.Shards) != 2 || len(decode.Shards) != 2 || decode.Rank(prefill.Shards[0].Member) >= 0 || decode.Rank(prefill.Shards[1].Member) >= 0 {
		t.Fatalf("got %+v and %+v, %v", prefill, decode, err)
	}
	_, _, err = p.client.View().PreviewPair(world.Model("vast", 40*world.GiB), cluster.Options{})
	if err == nil {
		t.Fatal("two of them fit")
	}
	wantContains(t, err.Error(), "left for prefill")
}

func TestAPairIsLinkedOnlyOnceAndOneWay(t *testing.T) {
	p := linked(t)
	prefill, decode, third := []cluster.InstanceID{p.prefill}, []cluster.InstanceID{p.decode}, p.pin("r", tiny.Layers, "")
	wantError(t, p.client.Link("twice", prefill, []cluster.InstanceID{third, p.decode}), cluster.Conflict, "already prefills for")
	wantError(t, p.client.Link("back", decode, prefill), cluster.Conflict, "cannot be linked both ways")
	p.client.Link("link", decode, prefill).Want("") // It replaces the link that it would conflict with.
}
