// Package watchdog judges whether a runner has failed. It goes by progress and never by total time,
// so slow work that advances is left alone. A heartbeat is not progress.
package watchdog

import (
	"fmt"
	"slices"
	"time"

	"exo/core/internal/outbox"
	"exo/core/mono"
	"exo/core/wire"
)

const (
	// A runner is frozen when it has sent no heartbeat for beatLimit and the system has seen it do
	// nothing for stillLimit. One that holds the interpreter's lock, or is paging, is only slow.
	beatLimit  = 5 * time.Second
	stillLimit = 3 * time.Second
	// While it loads or warms up, it may be waiting for a disk or a compiler with that lock held.
	startupStillLimit = time.Minute

	// Decoding has stalled after this many of its slowest steps, but not before minDecodeLimit.
	// Until one step has been timed, only the backstop applies.
	decodeSteps    = 20
	minDecodeLimit = 10 * time.Second

	// backstop bounds every wait of a runner that has work.
	backstop = 90 * time.Second
)

type startupLimit struct {
	phase wire.Phase
	limit time.Duration
}

// startupLimits is how long each phase may go without progress, in the order of the phases.
var startupLimits = []startupLimit{
	{wire.Starting, 2 * time.Minute},
	{wire.Connecting, 30 * time.Second},
	{wire.Loading, 2 * time.Minute},
	{wire.WarmingUp, 5 * time.Minute}, // CUDA compiles kernels for a minute, showing nothing.
}

// A Situation is what a node knows of a whole generation.
type Situation struct {
	// Rank is the one being judged.
	Rank int
	// Phases has every rank's phase.
	Phases []wire.Phase
	// Progress is the sum of every rank's counter.
	Progress uint64
	// HasJobs says that rank 0 holds a job.
	HasJobs bool
}

// A Watch follows one runner process.
type Watch struct {
	Stderr

	beatAt   mono.Time
	activity uint64
	activeAt mono.Time

	last    Situation
	movedAt mono.Time // the latest progress, or the latest time at which none was owed

	steppedAt   mono.Time // the end of the last decode step, if another follows straight on
	slowestStep time.Duration
}

// New starts watching a runner.
func New(now mono.Time) *Watch {
	w := &Watch{}
	w.Excuse(now)
	return w
}

// Excuse restarts every timer, because the node was not listening.
func (w *Watch) Excuse(now mono.Time) {
	w.beatAt, w.activeAt, w.movedAt, w.steppedAt = now, now, now, mono.Never
}

// Beat records a heartbeat.
func (w *Watch) Beat(now mono.Time) { w.beatAt = now }

// Sample records the operating system's measure of the process's activity.
func (w *Watch) Sample(now mono.Time, activity uint64) {
	if activity != w.activity {
		w.activity, w.activeAt = activity, now
	}
}

// Step records the output of one of rank 0's steps.
func (w *Watch) Step(now mono.Time, outputs []wire.Output) {
	decoded := slices.ContainsFunc(outputs, func(o wire.Output) bool { return len(o.Tokens) > 0 })
	prefilled := slices.ContainsFunc(outputs, func(o wire.Output) bool { return o.Prefill != nil && o.Prefill.Done > 0 })
	if !decoded && !prefilled {
		return // Accepting or refusing a job says nothing about the ranks.
	}
	if !prefilled && w.steppedAt != mono.Never {
		w.slowestStep = max(w.slowestStep, now.Sub(w.steppedAt))
	}
	w.steppedAt, w.movedAt = now, now
	if prefilled {
		w.steppedAt = mono.Never // Later ranks may still be reading, which is no part of a decode step.
	}
}

// Served records progress that made no token.
func (w *Watch) Served(now mono.Time) { w.movedAt = now }

// Judge returns the runner's failure, or nil, and asks to be woken when that could change.
func (w *Watch) Judge(now mono.Time, s Situation, out *outbox.Outbox) *wire.Failure {
	ready := s.Phases[s.Rank].Ready()
	startedUp := !ready && !slices.Equal(s.Phases, w.last.Phases)
	if s.Progress != w.last.Progress || startedUp || (ready && !w.last.generating()) {
		w.movedAt = now
	}
	if !s.HasJobs {
		w.steppedAt = mono.Never
	}
	w.last = s

	switch {
	case !ready:
		return w.judgeStartup(now, s, out)
	case !s.generating():
		return nil
	case out.Due(now, max(w.beatAt.Add(beatLimit), w.activeAt.Add(stillLimit))):
		return failure(wire.CauseFrozen, "the runner sent no heartbeat for %s and uses no CPU", beatLimit)
	case s.Rank != 0:
		return nil // Other ranks cannot tell a stall from a pause in the work.
	}
	limit := backstop
	if s.Phases[0] == wire.Decoding && w.slowestStep > 0 {
		limit = min(max(decodeSteps*w.slowestStep, minDecodeLimit), backstop)
	}
	if out.Due(now, w.movedAt.Add(limit)) {
		return failure(wire.CauseStalled, "no rank made progress for %s with rank 0 %s", limit.Round(time.Second), s.Phases[0])
	}
	return nil
}

// generating includes a runner that is busy with jobs that were all cancelled. Otherwise clients
// that give up early would keep a stuck one alive for ever.
func (s Situation) generating() bool {
	return len(s.Phases) > 0 && (s.HasJobs || s.Phases[0] == wire.Prefilling || s.Phases[0] == wire.Decoding)
}

// judgeStartup applies the limit of the rank that is furthest behind, since the others wait for it.
func (w *Watch) judgeStartup(now mono.Time, s Situation, out *outbox.Outbox) *wire.Failure {
	if phase := s.Phases[s.Rank]; (phase == wire.Loading || phase == wire.WarmingUp) &&
		out.Due(now, max(w.beatAt, w.activeAt).Add(startupStillLimit)) {
		return failure(wire.CauseFrozen, "the runner sent no heartbeat and used no CPU for %s in phase %s", startupStillLimit, phase)
	}
	i := slices.IndexFunc(startupLimits, func(l startupLimit) bool { return slices.Contains(s.Phases, l.phase) })
	rule := startupLimits[max(i, 0)]
	if !out.Due(now, w.movedAt.Add(rule.limit)) {
		return nil
	}
	if rule.phase == wire.Connecting {
		return failure(wire.CauseStartup, "the ranks did not connect within %s; a firewall may block the runner ports", rule.limit)
	}
	return failure(wire.CauseStartup, "the runner made no progress for %s in phase %s", rule.limit, rule.phase)
}

func failure(cause wire.Cause, format string, args ...any) *wire.Failure {
	return &wire.Failure{Cause: cause, Detail: fmt.Sprintf(format, args...)}
}
