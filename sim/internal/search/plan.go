// Package search draws clusters, workloads and faults at random, runs them, and checks what no single
// step can show: that calls are linearizable, that nothing hangs, and that the cluster heals.
package search

import (
	"fmt"
	"time"

	"pgregory.net/rapid"

	"exo/sim/internal/world"
)

// A Plan is one run. What it leaves open, Seed decides.
type Plan struct {
	Seed     uint64
	Machines []Machine
	Weather  world.Weather
	// Garbling is the percentage of messages that cannot be read.
	Garbling int
	// Clients stream requests, and Operators make management calls, each one after another.
	Clients, Operators int
	// Visitors ask for models that are loaded on demand.
	Visitors int
	// Unsplit runs keep to faults that leave one session answering, so their calls must be linearizable.
	Unsplit  bool
	Faults   []Fault
	Duration time.Duration
}

// A Machine is one node's hardware and flags.
type Machine struct {
	BandwidthGB           int64
	MemoryGiB             int64
	DriftPPM              int64
	NoWorker, ForceMaster bool
}

// A Fault strikes At some time, and is undone after it Lasts if it can be. Victim and Other choose
// among whatever it could strike then.
type Fault struct {
	Kind          FaultKind
	At, Lasts     time.Duration
	Victim, Other int
}

// GoString keeps a failing plan readable.
func (f Fault) GoString() string {
	return fmt.Sprintf("{%s at %s for %s on %d and %d}", f.Kind, f.At, f.Lasts, f.Victim, f.Other)
}

const searchDuration = 2 * time.Minute

// Plans draws the weather too: each run has only some kinds of fault, so that rare ones are not
// drowned by the rest.
var Plans = rapid.Custom(func(t *rapid.T) Plan {
	plan := Plan{
		Seed:      rapid.Uint64().Draw(t, "seed"),
		Unsplit:   rapid.Bool().Draw(t, "unsplit"),
		Clients:   rapid.IntRange(1, 12).Draw(t, "clients"),
		Operators: rapid.IntRange(1, 4).Draw(t, "operators"),
		Visitors:  rapid.IntRange(0, 6).Draw(t, "visitors"),
		Duration:  searchDuration,
	}
	size := rapid.SampledFrom([]int{2, 3, 1, 4, 2, 3, 5, 3, 4, 5, 6, 7, 8, 11, 16}).Draw(t, "nodes")
	plan.Machines = rapid.SliceOfN(machines, size, size).Draw(t, "machines")
	plan.Machines[0].NoWorker = false

	kinds, loss := AllFaults, []int{0, 1, 5, 20}
	if plan.Unsplit {
		kinds, loss = unsplitFaults, []int{0, 1} // Five heartbeats lost in a row would be a split.
	}
	plan.Weather = world.Weather{
		Loss:        rapid.SampledFrom(loss).Draw(t, "loss"),
		Duplication: rapid.SampledFrom([]int{0, 2, 20}).Draw(t, "duplication"),
		Reordering:  rapid.SampledFrom([]int{0, 2, 20}).Draw(t, "reordering"),
		Jitter:      rapid.SampledFrom([]time.Duration{0, 5 * time.Millisecond, 200 * time.Millisecond}).Draw(t, "jitter"),
	}
	plan.Garbling = rapid.IntRange(0, 1).Draw(t, "garbling")
	kinds = rapid.SliceOfNDistinct(rapid.SampledFrom(kinds), 1, len(kinds), rapid.ID).Draw(t, "kinds")
	plan.Faults = rapid.SliceOfN(faults(kinds), 4, 30).Draw(t, "faults")
	return plan
})

var machines = rapid.Custom(func(t *rapid.T) Machine {
	return Machine{
		MemoryGiB:   rapid.SampledFrom([]int64{16, 8, 32}).Draw(t, "memory"),
		BandwidthGB: rapid.SampledFrom([]int64{0, 50, 400}).Draw(t, "bandwidth"),
		DriftPPM:    rapid.SampledFrom([]int64{0, 20_000, -20_000}).Draw(t, "drift"),
		NoWorker:    rapid.IntRange(0, 7).Draw(t, "no worker") == 5,
		ForceMaster: rapid.IntRange(0, 7).Draw(t, "force master") == 5,
	}
})

func faults(kinds []FaultKind) *rapid.Generator[Fault] {
	millis := func(t *rapid.T, label string, most time.Duration) time.Duration {
		return time.Duration(rapid.Int64Range(0, most.Milliseconds()).Draw(t, label)) * time.Millisecond
	}
	return rapid.Custom(func(t *rapid.T) Fault {
		// Rapid favours small numbers, which makes faults overlap. The slots spread them out again.
		slot := time.Duration(rapid.IntRange(0, 5).Draw(t, "slot")) * searchDuration / 6
		return Fault{
			Kind:   rapid.SampledFrom(kinds).Draw(t, "kind"),
			At:     slot + millis(t, "at", searchDuration/6),
			Lasts:  rapid.SampledFrom([]time.Duration{0, 2 * time.Second, 5 * time.Second, 15 * time.Second}).Draw(t, "lasts") + millis(t, "more", 4*time.Second),
			Victim: rapid.IntRange(0, 15).Draw(t, "victim"),
			Other:  rapid.IntRange(0, 15).Draw(t, "other"),
		}
	})
}
