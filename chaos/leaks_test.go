//go:build root && linux

package chaos

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"exo/chaos/internal/figures"
	"exo/chaos/internal/proc"
)

var mixedFor = flag.Duration("mixed", 0, "how long TestMixedRunStaysFlat runs; without this it is skipped")

func TestFaultsLeakNoGoroutineOrFile(t *testing.T) {
	s := newStage(t, new(figures.Table))
	wantNoLeak := s.watchForLeaks()
	for _, f := range faults {
		if f.name == "SIGKILL rank 0" || f.name == "SIGKILL the master" {
			s.playWithHangUps(f)
		}
	}
	wantNoLeak()
}

// playWithHangUps plays a fault, and then has clients hang up in the middle of their streams.
func (s *stage) playWithHangUps(f fault) {
	s.play(f)
	s.rest()
	for range clients {
		walkAway(s.t, s.survivor)
	}
	s.Await("no request to be left", func() bool { return s.survivor.Metric("exo_requests_in_flight") == 0 })
	s.Settle()
}

// watchForLeaks returns a check that the survivor's goroutines and open files fall back to what they
// are now. It waits for that, since a killed peer's QUIC connection keeps its eight goroutines until
// the idle timeout.
func (s *stage) watchForLeaks() (wantNoLeak func()) {
	count := func(metric string) float64 {
		s.survivor.API.HTTP.CloseIdleConnections()
		return s.survivor.Metric(metric)
	}
	s.rest()
	s.survivor.AwaitMeasured()
	metrics := []string{"go_goroutines", "process_open_fds"}
	before := map[string]float64{}
	for _, metric := range metrics {
		samples := make([]float64, 50) // A passing goroutine in the baseline would hide a leaked one.
		for i := range samples {
			samples[i] = count(metric)
			time.Sleep(20 * time.Millisecond)
		}
		before[metric] = slices.Min(samples)
	}
	return func() {
		s.t.Helper()
		for _, metric := range metrics {
			s.Await(fmt.Sprintf("%s to fall back to %v", metric, before[metric]), func() bool { return count(metric) <= before[metric] })
		}
	}
}

func TestMixedRunStaysFlat(t *testing.T) {
	if *mixedFor == 0 {
		t.Skip("give -mixed a duration, such as 20m")
	}
	s := newStage(t, new(figures.Table))
	wantNoLeak := s.watchForLeaks()
	// A runner that is replaced takes its leaks with it, so at first the same ones serve throughout.
	harmless := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !f.harmless() })
	wantFlatMemory(s, "with the same runners", harmless, *mixedFor/3)
	wantFlatMemory(s, "with every fault", faults, *mixedFor*2/3)
	wantNoLeak()
}

// wantFlatMemory plays faults in turn, and samples memory after each. The first third of the samples
// is warm-up. The last must exceed the second by no more than garbage collection explains.
func wantFlatMemory(s *stage, phase string, faults []fault, duration time.Duration) {
	megabytes := func(pids ...int) float64 { return float64(proc.UsageOf(pids...).ResidentBytes) / 1e6 }
	var node, runners []float64
	for round, start := 0, time.Now(); round < max(len(faults), 6) || time.Since(start) < duration; round++ {
		s.playWithHangUps(faults[round%len(faults)])
		node = append(node, megabytes(s.survivor.Pid()))
		runners = append(runners, megabytes(append(s.survivor.Runners(), s.victim.Runners()...)...))
	}
	wantFlat := func(name string, samples []float64, slackMB float64) {
		third := len(samples) / 3
		earlier, later := figures.Median(samples[third:2*third]), figures.Median(samples[2*third:])
		s.t.Logf("%s, %d rounds: %s went from %.0f to %.0f MB", phase, len(samples), name, earlier, later)
		if later > earlier+slackMB {
			s.t.Errorf("%s, %s grew by more than %v MB: %.0f", phase, name, slackMB, samples)
		}
	}
	wantFlat("the node", node, 10)
	wantFlat("the runners", runners, 100)
}
