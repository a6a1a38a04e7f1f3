//go:build root && linux

package chaos

import (
	"flag"
	"slices"
	"testing"
	"time"

	"exo/chaos/internal/figures"
	"exo/chaos/internal/proc"
)

var mixedFor = flag.Duration("mixed", 0, "how long TestMixedRunStaysFlat runs; without this it is skipped")

// A gauge is something that a leak would make grow.
type gauge struct {
	name string
	// slack is the growth that garbage collectors and pools of connections can explain.
	slack float64
	read  func(*stage) float64
}

// The node's gauges are the survivor's, which owns every request and lives through the whole run.
var gauges = []gauge{
	{"node memory (MB)", 10, func(s *stage) float64 { return megabytes(s.survivor.Pid()) }},
	{"runner memory (MB)", 100, func(s *stage) float64 { return megabytes(append(s.survivor.Runners(), s.victim.Runners()...)...) }},
	{"goroutines", 8, func(s *stage) float64 { return s.survivor.Metric("go_goroutines") }},
	{"open files", 4, func(s *stage) float64 { return s.survivor.Metric("process_open_fds") }},
}

func megabytes(pids ...int) float64 { return float64(proc.UsageOf(pids...).ResidentBytes) / 1e6 }

func TestMixedRunStaysFlat(t *testing.T) {
	if *mixedFor == 0 {
		t.Skip("give -mixed a duration, such as 20m")
	}
	s := newStage(t, new(figures.Table))

	// A runner that is replaced takes its leaks with it, so at first the same ones serve throughout.
	harmless := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !f.harmless() })
	wantFlat(s, "with the same runners", harmless, *mixedFor/3)
	wantFlat(s, "with every fault", faults, *mixedFor*2/3)
}

// wantFlat plays faults in turn, with clients that hang up in between, and reads the gauges at rest
// after each. The first third of the readings is warm-up; the last must be no higher than the second.
func wantFlat(s *stage, phase string, faults []fault, duration time.Duration) {
	fewestRounds := max(len(faults), 6)
	samples := make([][]float64, len(gauges))
	for round, start := 0, time.Now(); round < fewestRounds || time.Since(start) < duration; round++ {
		s.play(faults[round%len(faults)])
		s.rest()
		for range clients {
			walkAway(s.t, s.survivor)
		}
		s.Await("no request to be left", func() bool { return s.survivor.Metric("exo_requests_in_flight") == 0 })
		s.Settle()
		for i, g := range gauges {
			samples[i] = append(samples[i], g.read(s))
		}
	}
	for i, g := range gauges {
		third := len(samples[i]) / 3
		earlier, later := figures.Median(samples[i][third:2*third]), figures.Median(samples[i][2*third:])
		s.t.Logf("%s, %d rounds: %s went from %.0f to %.0f", phase, len(samples[i]), g.name, earlier, later)
		if later > earlier+g.slack {
			s.t.Errorf("%s, %s grew by more than %v: %.0f", phase, g.name, g.slack, samples[i])
		}
	}
}
