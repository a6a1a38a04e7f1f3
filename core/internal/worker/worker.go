// Package worker takes the shards assigned to this node from download to ready, watches their
// runners, and stops them.
package worker

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"exo/core/effect"
	"exo/core/internal/dispatch"
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
	"exo/core/internal/transfer"
	"exo/core/internal/watchdog"
	"exo/core/mono"
	"exo/core/wire"
)

// A generation that has finished no request still counts as healthy after so long without failing,
// or once it has made so many tokens.
const (
	provenAfter  = 30 * time.Second
	provenTokens = 256
)

// causeWait is how long a broken ring waits for word of what broke it. A runner that dies closes its
// sockets before its own node can reap it, so its neighbours are the first to know.
const causeWait = 200 * time.Millisecond

// A rank is this node's part in one generation. A failed one stays, to be reported, until the master
// replaces the generation.
type rank struct {
	wire.RunnerReport
	index   int
	card    wire.Card
	models  []model         // the card's, and on rank 0 then the draft and the tower
	runner  effect.RunnerID // zero unless a process runs
	watch   *watchdog.Watch
	warm    bool // the runner has said that it is ready
	readyAt mono.Time
	budget  []int64 // as rank 0's runner last had it

	// brokenRing is the verdict that stands unless another rank has a better one by brokenAt + causeWait.
	brokenRing *wire.Failure
	brokenAt   mono.Time
}

// A Worker holds this node's ranks.
type Worker struct {
	out   *outbox.Outbox
	peers *peers.Table
	jobs  *dispatch.Host
	// entropy is what the secrets of the generations that it leads are made from.
	entropy string
	// trustsNetwork is set by --open.
	trustsNetwork bool

	ranks   []*rank
	runners effect.RunnerID // the last one used
	supplies
}

// New returns a worker with no ranks.
func New(entropy string, open bool, jobs *dispatch.Host, transfers *transfer.Transfers, table *peers.Table, out *outbox.Outbox) *Worker {
	return &Worker{
		out: out, peers: table, jobs: jobs, entropy: entropy, trustsNetwork: open,
		supplies: supplies{transfers: transfers, engines: map[wire.Stack]bool{}},
	}
}

// Review brings the node's ranks into line with the state, and moves each on as far as it can go.
func (w *Worker) Review(now mono.Time, state wire.State) {
	// Stopping comes first, so that the memory is free for what follows.
	w.ranks = slices.DeleteFunc(w.ranks, func(r *rank) bool {
		unwanted := !wanted(state, r.Assignment)
		if unwanted {
			w.stop(r, nil)
			w.out.Announce(outbox.AtOnce)
		}
		return unwanted
	})
	for _, instance := range state.Instances {
		w.take(instance.Assignment, state.Wish(instance.ID))
	}
	for _, r := range w.ranks {
		if r.Phase != wire.Failed {
			w.advance(now, r)
		}
		if r.index == 0 && r.Phase.Ready() {
			w.reviewBudget(r, state)
		}
	}
}

// wanted errs towards keeping: a master that has said nothing about a wish may yet adopt its runners.
func wanted(state wire.State, a wire.Assignment) bool {
	instance, decided := state.Instance(a.Instance)
	return state.Wish(a.Instance) != nil &&
		(!decided || (instance.Assignment != nil && instance.Assignment.Generation == a.Generation))
}

func (w *Worker) take(a *wire.Assignment, wish *wire.Wish) {
	if a == nil || wish == nil || slices.ContainsFunc(w.ranks, func(r *rank) bool { return r.Assignment.Generation == a.Generation }) {
		return
	}
	if index := a.Rank(w.peers.Self.Member); index >= 0 {
		r := &rank{RunnerReport: wire.RunnerReport{Assignment: *a, Open: w.trustsNetwork}, index: index, card: wish.Card}
		r.card.ContextLength = wish.ContextLimit()
		r.models = []model{{card: wish.Card, share: shareOf(*a, index, wish.Card)}}
		for _, card := range []*wire.Card{wish.Draft, wish.Card.Tower} {
			if index == 0 && card != nil {
				r.models = append(r.models, model{card: *card, share: wire.WholeModel})
			}
		}
		if index == 0 && len(a.Shards) > 1 {
			r.Secret = fmt.Sprintf("%x", sha256.Sum256([]byte(fmt.Sprintf("runners %#v %s", a.Generation, w.entropy))))
		}
		w.ranks = append(w.ranks, r)
		w.enter(r, wire.Preparing)
	}
}

func (w *Worker) advance(now mono.Time, r *rank) {
	situation, failure := w.survey(r)
	if r.brokenRing != nil && (failure == nil || failure.Cause == wire.CauseRingAbort) {
		if failure != nil || w.out.Due(now, r.brokenAt.Add(causeWait)) {
			w.fail(r, r.brokenRing)
		}
		return
	}
	if failure != nil {
		w.fail(r, failure)
		return
	}
	if r.Phase == wire.Preparing && w.supply(r) {
		w.enter(r, wire.Prepared)
		situation.Phases[r.index] = r.Phase
	}
	// Ranks start together, so that none waits at the ring for another's download.
	if r.Phase == wire.Prepared && !slices.Contains(situation.Phases, wire.Preparing) {
		w.start(now, r)
		situation.Phases[r.index] = r.Phase
	}
	if r.runner == 0 {
		return
	}
	// Rank 0 speaks for the whole generation, so it is ready only when all the others are.
	unready := func(p wire.Phase) bool { return !p.Ready() }
	if r.warm && unready(r.Phase) && (r.index > 0 || !slices.ContainsFunc(situation.Phases[1:], unready)) {
		w.open(now, r)
		situation.Phases[r.index] = r.Phase
	}
	// Said now and not with a verdict, because the master may hear another rank's verdict first.
	if r.index == 0 && situation.HasJobs && !r.Tried {
		r.Tried = true
		w.out.Announce(outbox.AtOnce)
	}
	if failure := r.watch.Judge(now, situation, w.out); failure != nil {
		w.fail(r, failure)
	} else if r.Phase.Ready() && !r.Proven && now.Sub(r.readyAt) >= provenAfter {
		w.prove(r)
	}
}

// survey gathers what all ranks of r's generation say, or the failure of any.
func (w *Worker) survey(r *rank) (watchdog.Situation, *wire.Failure) {
	s := watchdog.Situation{Rank: r.index, Phases: make([]wire.Phase, len(r.Assignment.Shards))}
	for index, shard := range r.Assignment.Shards {
		report := w.report(r)
		if index != r.index {
			peer, alive := w.peers.Alive(shard.Member)
			if !alive {
				return s, &wire.Failure{Cause: wire.CauseNodeLost, Node: shard.Node, Detail: "the node stopped answering"}
			}
			var reported bool
			if report, reported = peer.Reading.Runner(r.Assignment.Generation); !reported {
				report.Phase = wire.Preparing
			}
		}
		if report.Failure != nil {
			return s, report.Failure
		}
		s.Phases[index] = report.Phase
		s.Progress += report.Progress
		s.HasJobs = s.HasJobs || len(report.Requests) > 0
	}
	return s, nil
}

func (w *Worker) start(now mono.Time, r *rank) {
	w.runners++
	r.runner, r.watch = w.runners, watchdog.New(now)
	w.enter(r, wire.Starting)
	start := effect.StartRunner{Runner: r.runner, Dir: r.models[0].dir, Card: r.card, Assignment: r.Assignment, Rank: r.index, Secret: r.Secret}
	if first, alive := w.peers.Alive(r.Assignment.Shards[0].Member); alive && r.index > 0 {
		report, _ := first.Reading.Runner(r.Assignment.Generation) // No rank starts before all have reported.
		start.Secret = report.Secret
	}
	start.Open = r.Assignment.Tensor && w.allOpen(r)
	for _, m := range r.models[1:] {
		if m.card.IsTower {
			start.TowerDir = m.dir
		} else {
			start.DraftDir = m.dir
		}
	}
	w.out.Emit(start)
	// Decay leaves no trace in a file's dates, so only reading finds it. Nothing waits for that.
	for _, m := range r.models {
		w.out.Emit(effect.Verify{Model: m.card.Model, Runner: r.runner, Dir: m.dir, Share: m.share})
	}
}

// allOpen goes by each rank's own report, which holds for as long as its process. So all ranks
// agree, and no master's stale word can make a node send in the clear.
func (w *Worker) allOpen(r *rank) bool {
	for index := range r.Assignment.Shards {
		if report, _ := w.peers.Report(&r.Assignment, index); index != r.index && !report.Open {
			return false
		}
	}
	return r.Open
}

func (w *Worker) open(now mono.Time, r *rank) {
	w.enter(r, wire.Idle)
	r.readyAt = now
	if r.index == 0 {
		w.jobs.Open(r.Assignment.Generation, r.runner)
	}
	shard := r.Assignment.Shards[r.index]
	w.out.Note(effect.NoteReady, "%s is ready: rank %d of %d, layers %d-%d",
		r.card.Model, r.index, len(r.Assignment.Shards), shard.StartLayer, shard.EndLayer-1)
}

// fail is the one path that every verdict takes. A failure without a Node is this node's own.
func (w *Worker) fail(r *rank, failure *wire.Failure) {
	own := failure.Node == ""
	if own {
		failure.Node = w.peers.Self.Node
		if r.watch != nil {
			r.watch.Attach(failure)
		}
	}
	if own || failure.Cause == wire.CauseNodeLost {
		text := string(r.card.Model) + " failed " + failure.String()
		if len(failure.Evidence) > 0 {
			text += "; its last words: " + strings.Join(failure.Evidence, " | ")
		}
		w.out.Emit(effect.Note{Kind: effect.NoteVerdict, Cause: failure.Cause, Text: text})
	}
	// A request that fails alone takes the blame. It must not leave the others a long back-off.
	r.Proven = r.Proven || w.jobs.RunsAlone(r.Assignment.Generation)
	w.stop(r, failure)
	r.Failure = failure
	w.enter(r, wire.Failed)
}

// stop asks the runner nothing and waits for nothing: it may be stuck.
func (w *Worker) stop(r *rank, failure *wire.Failure) {
	if r.runner != 0 {
		w.out.Emit(effect.StopRunner{Runner: r.runner})
		w.jobs.Close(r.Assignment.Generation, failure)
		r.runner, r.Load, r.Fallbacks = 0, wire.Workload{Generated: r.Load.Generated}, nil
	}
}

func (w *Worker) enter(r *rank, phase wire.Phase) {
	r.Phase = phase
	w.out.Announce(outbox.AtOnce)
}

func (w *Worker) prove(r *rank) {
	r.Proven = true
	w.out.Announce(outbox.AtOnce)
}

func (w *Worker) report(r *rank) wire.RunnerReport {
	report := r.RunnerReport
	report.Requests = w.jobs.Requests(r.Assignment.Generation)
	report.Prefixes = w.jobs.Prefixes(r.Assignment.Generation)
	return report
}

// Reports describes the ranks for this node's reading.
func (w *Worker) Reports() []wire.RunnerReport {
	var reports []wire.RunnerReport
	for _, r := range w.ranks {
		reports = append(reports, w.report(r))
	}
	return reports
}

// Busy reports whether some request depends on one of this node's ranks.
func (w *Worker) Busy() bool {
	return slices.ContainsFunc(w.ranks, func(r *rank) bool {
		situation, _ := w.survey(r)
		return r.runner != 0 && situation.HasJobs
	})
}

// Excuse restarts the watchdogs' timers, because the node was not listening.
func (w *Worker) Excuse(now mono.Time) {
	for _, r := range w.ranks {
		if r.watch != nil {
			r.watch.Excuse(now)
		}
	}
}

// Close stops every runner.
func (w *Worker) Close() {
	for _, r := range w.ranks {
		w.stop(r, nil)
	}
	w.ranks = nil
}
