// Package world is a deterministic stand-in for everything around the core: time, the network, disks,
// runner processes and clients. One seed always gives one run.
//
// It also checks invariants throughout every run, so a scenario only has to describe its own steps.
package world

import (
	"container/heap"
	"flag"
	"fmt"
	"hash"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
	"exo/core/wire"
)

var alwaysTimeline = flag.Bool("timeline", false, "print every simulated run's timeline, not only a failed one's")

const (
	// patience is how long RunUntil waits, in simulated time.
	patience = 20 * time.Minute
	// timelineLines is how much of the past a failure shows.
	timelineLines = 300
	// maxSteps is far more than a simulated second needs. Without it, a livelock would fill the memory.
	maxSteps = 100_000
)

// T is the part of a test that a world needs. Both testing and rapid provide it.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
	Cleanup(func())
	Failed() bool
}

// A World is a set of machines and the clock that they share.
type World struct {
	// NoRelays has every node refuse to relay, so that a partial mesh stays one.
	NoRelays bool
	// Weather applies to every message sent from now on.
	Weather Weather
	// Garble, if set, makes the messages that it picks unreadable.
	Garble func(from, to *Node, message wire.Message) bool
	// One message in EncodeEvery is encoded and decoded on its way, and the rest are passed as values.
	// It is 1 by default. Long runs raise it, since encoding would take half their time.
	EncodeEvery int
	// Outsiders are not expected to be in the cluster.
	Outsiders []*Node
	// Interrupted, if set, hears of each stream whose runner is unloaded under it.
	Interrupted func(*Stream)
	// MayDiverge lets two nodes show different logs of one response, as they may after a partition or the
	// loss of several nodes.
	MayDiverge bool

	t         T
	random    *rand.Rand
	now       time.Duration
	queue     timers
	scheduled uint64
	steps     int // in this second

	nodes    []*Node
	byID     map[cluster.NodeID]*Node
	rings    map[cluster.Generation]*ring
	streams  []*Stream // those that are open
	requests int
	readers  effect.ReaderID
	sent     int
	calls    []*Call
	hub      hub

	dropsKVChunks bool
	// paired has the pairs of nodes that have had a reason to trust each other.
	paired map[[2]*Node]bool

	overhear func(input.Input) // hears whatever runners say
	events   []Event
	timeline []string
	trace    hash.Hash64
}

// An Event is one that some node emitted.
type Event struct {
	effect.Event
	At   time.Duration
	Node *Node
}

// New returns a world with no machines.
func New(t T, seed uint64) *World {
	w := &World{
		EncodeEvery: 1, t: t, random: rand.New(rand.NewPCG(seed, 0)), trace: fnv.New64a(),
		byID: map[cluster.NodeID]*Node{}, rings: map[cluster.Generation]*ring{}, paired: map[[2]*Node]bool{},
	}
	t.Cleanup(func() {
		if *alwaysTimeline {
			t.Logf("timeline:\n%s", strings.Join(w.timeline, "\n"))
		} else if t.Failed() {
			t.Logf("end of the timeline:\n%s", strings.Join(w.timeline[max(len(w.timeline)-timelineLines, 0):], "\n"))
		}
	})
	return w
}

// Now returns the time since the world began.
func (w *World) Now() time.Duration { return w.now }

// Random returns the world's source of chance.
func (w *World) Random() *rand.Rand { return w.random }

// Trace hashes every encoded message and event so far, with its time.
func (w *World) Trace() uint64 { return w.trace.Sum64() }

// After has do called once d has passed.
func (w *World) After(d time.Duration, do func()) {
	w.schedule(d, &timer{do: do})
}

func (w *World) schedule(d time.Duration, t *timer) {
	w.scheduled++
	t.at, t.order = w.now+d, w.scheduled
	heap.Push(&w.queue, t)
}

// Run lets d pass.
func (w *World) Run(d time.Duration) {
	end := w.now + d
	for len(w.queue) > 0 && w.queue[0].at <= end {
		w.next()
	}
	w.now, w.steps = end, 0
}

// RunUntil lets time pass until the condition holds, and returns how much did.
func (w *World) RunUntil(what string, holds func() bool) time.Duration {
	w.t.Helper()
	start := w.now
	for !holds() {
		if len(w.queue) == 0 || w.now-start > patience {
			w.t.Fatalf("after %s, still waiting until %s", w.now-start, what)
		}
		w.next()
	}
	return w.now - start
}

func (w *World) next() {
	e := heap.Pop(&w.queue).(*timer)
	if e.at/time.Second != w.now/time.Second {
		w.steps = 0
	}
	if w.steps++; w.steps > maxSteps {
		w.broken("a livelock: over %d steps in one second", maxSteps)
	}
	if w.now = e.at; e.process != nil {
		e.process.run(e.onProcess)
	} else {
		e.do()
	}
}

// between returns a duration from low to high.
func (w *World) between(low, high time.Duration) time.Duration {
	return low + time.Duration(w.random.Int64N(int64(high-low)+1))
}

func (w *World) chance(percent int) bool { return percent > 0 && w.random.IntN(100) < percent }

func (w *World) tell(who, format string, args ...any) {
	line := fmt.Sprintf("%10.3fs  %-6s %s", w.now.Seconds(), who, fmt.Sprintf(format, args...))
	w.timeline = append(w.timeline, line)
	_, _ = w.trace.Write([]byte(line))
}

func (w *World) broken(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("at %s: %s", w.now, fmt.Sprintf(format, args...))
}

// Events returns the events of a kind whose text contains the given one.
func (w *World) Events(kind effect.EventKind, text string) []Event {
	return slices.DeleteFunc(slices.Clone(w.events), func(n Event) bool { return n.Kind != kind || !strings.Contains(n.Text, text) })
}

// WantEvent checks that a rare path was taken, and returns its first event.
func (w *World) WantEvent(kind effect.EventKind, text string) Event {
	w.t.Helper()
	events := w.Events(kind, text)
	if len(events) == 0 {
		w.t.Fatalf("no node made a %s note containing %q", kind, text)
	}
	return events[0]
}

// WantNoEvent checks that a path was not taken.
func (w *World) WantNoEvent(kinds ...effect.EventKind) {
	w.t.Helper()
	for _, event := range w.events {
		if slices.Contains(kinds, event.Kind) {
			w.t.Fatalf("at %s, node %s noted: %s", event.At, event.Node.Name, event.Text)
		}
	}
}

// ForgetEvents makes the checks on events look only at what happens from now on.
func (w *World) ForgetEvents() { w.events = nil }

type timer struct {
	at    time.Duration
	order uint64
	// A timer calls either do, or onProcess for a process.
	do        func()
	process   *process
	onProcess func(*process)
}

// timers is a heap. Those due at the same time fire in the order in which they were set.
type timers []*timer

func (a timers) Len() int      { return len(a) }
func (a timers) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *timers) Push(e any)   { *a = append(*a, e.(*timer)) }

func (a timers) Less(i, j int) bool {
	return a[i].at < a[j].at || (a[i].at == a[j].at && a[i].order < a[j].order)
}

func (a *timers) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
