package search

import (
	"slices"
	"time"

	"exo/core/cluster"
	"exo/sim/internal/world"
)

// FaultKind is one way to hurt a cluster.
type FaultKind string

// A target is the victim of a fault, chosen when it strikes.
type target struct {
	*run
	node, other *world.Node
	runner      *world.Runner // nil if none runs anywhere
	lasts       time.Duration
}

type faultType struct {
	kind FaultKind
	// splits says that the fault can leave two sessions answering.
	splits bool
	strike func(target)
}

var faultTypes = []faultType{
	{"crash", false, func(t target) { t.takeDown(t.node, (*world.Node).Crash) }},
	{"kill", false, func(t target) { t.takeDown(t.node, (*world.Node).Kill) }},
	{"master crash", false, func(t target) { t.takeDown(t.master(), (*world.Node).Crash) }},
	{"shutdown", false, func(t target) { t.takeDown(t.node, (*world.Node).Shutdown) }},
	{"drain", false, func(t target) {
		if t.node.Up() {
			drain := t.node.Drain(t.other, true)
			t.undo(func() { t.undrain(drain) })
		}
	}},
	{"power cut", false, target.powerCut},
	{"full disk", false, func(t target) {
		t.node.FillDisk(true)
		t.undo(func() { t.node.FillDisk(false) })
	}},
	{"slow disk", false, func(t target) {
		t.node.SlowDisk(time.Second)
		t.undo(func() { t.node.SlowDisk(0) })
	}},
	{"failing load", false, func(t target) {
		t.node.FailLoads = "MemoryError"
		t.undo(func() { t.node.FailLoads = "" })
	}},
	{"failing hub", false, func(t target) {
		t.node.FailDownloads("503")
		t.undo(func() { t.node.FailDownloads("") })
	}},
	{"stalling peer", false, func(t target) {
		t.node.Stalling = true
		t.undo(func() { t.node.Stalling = false })
	}},
	{"corrupting peer", false, func(t target) {
		t.node.Corrupting = true
		t.undo(func() { t.node.Corrupting = false })
	}},
	{"decayed file", false, func(t target) { t.node.Decay(pick(t.run, models), t.Random().IntN(2)) }},
	{"deleted files", false, func(t target) {
		if t.node.Up() {
			t.node.NodeCommand(t.other, cluster.DeleteFiles, pick(t.run, models))
		}
	}},
	{"poison", false, func(t target) {
		if t.node.Up() {
			t.node.Chat(world.Chat{Model: models[0], Answer: 5, Poison: true})
		}
	}},
	{"runner killed", false, onRunner(func(r *world.Runner) { r.Kill("signal: killed") })},
	{"runner vanishes", false, onRunner(func(r *world.Runner) { r.Kill("exit status 0") })},
	{"runner frozen", false, onRunner((*world.Runner).Freeze)},
	{"ring wedged", false, onRunner((*world.Runner).Wedge)},
	{"ring aborted", false, onRunner(func(r *world.Runner) { r.AbortRing(54) })},
	{"TCP reset", false, func(t target) {
		if t.node != t.other {
			t.ResetTCP(t.node, t.other, true)
			t.undo(func() { t.ResetTCP(t.node, t.other, false) })
		}
	}},

	{"pause", true, func(t target) { t.node.Pause(t.lasts) }},
	{"master pause", true, func(t target) { t.master().Pause(t.lasts) }},
	{"one-way cut", true, func(t target) { t.cut(t.CutOneWay) }},
	{"cut", true, func(t target) { t.cut(t.Cut) }},
	{"long cut", true, func(t target) {
		t.lasts *= 4
		t.cut(t.Cut)
	}},
	{"partition", true, func(t target) {
		t.Isolate(t.node, t.other)
		t.undo(t.Heal)
	}},
}

var (
	// AllFaults is every kind of fault.
	AllFaults     = faultKinds(true)
	unsplitFaults = faultKinds(false)
)

func faultKinds(splitting bool) (kinds []FaultKind) {
	for _, fault := range faultTypes {
		if splitting || !fault.splits {
			kinds = append(kinds, fault.kind)
		}
	}
	return kinds
}

func (r *run) strike(f Fault) {
	nodes := r.Nodes()
	t := target{run: r, node: nodes[f.Victim%len(nodes)], other: nodes[f.Other%len(nodes)], lasts: f.Lasts}
	var runners []*world.Runner
	for _, n := range nodes {
		runners = append(runners, n.Runners()...)
	}
	if len(runners) > 0 {
		t.runner = runners[f.Victim%len(runners)]
	}
	faultTypes[slices.IndexFunc(faultTypes, func(ft faultType) bool { return ft.kind == f.Kind })].strike(t)
}

func onRunner(strike func(*world.Runner)) func(target) {
	return func(t target) {
		if t.runner != nil {
			strike(t.runner)
		}
	}
}

// undrain waits for the drain's answer, or it could overtake it and leave the node drained.
func (t target) undrain(drain *world.Call) {
	if drain.Answer == nil {
		t.After(100*time.Millisecond, func() { t.undrain(drain) })
	} else if t.other.Up() {
		t.other.Drain(t.other, false)
	}
}

func (t target) undo(do func()) { t.After(t.lasts, do) }

func (t target) master() *world.Node {
	if t.node.Up() && t.node.Master() != nil {
		return t.node.Master()
	}
	return t.node
}

func (t target) cut(how func(a, b *world.Node)) {
	if t.node != t.other {
		how(t.node, t.other)
		t.undo(func() { t.Reconnect(t.node, t.other) })
	}
}

func (t target) takeDown(victim *world.Node, how func(*world.Node)) {
	// Keep one settled node up. Otherwise the next to start could form a second session.
	informed := func(n *world.Node) bool { return n != victim && n.Up() && !n.Leaving() && n.View().Settled }
	if t.plan.Unsplit && len(t.Nodes()) > 1 && !slices.ContainsFunc(t.Nodes(), informed) {
		return
	}
	how(victim)
	var restart func()
	restart = func() {
		if victim.Up() && victim.Leaving() {
			t.After(time.Second, restart)
		}
		victim.Start()
	}
	t.undo(restart)
}

func (t target) powerCut() {
	for _, n := range t.Nodes() {
		n.Crash()
	}
	for _, n := range t.Nodes() {
		if t.plan.Unsplit {
			n.Start()
		} else {
			t.After(time.Duration(t.Random().Int64N(int64(t.lasts)+1)), n.Start)
		}
	}
}
