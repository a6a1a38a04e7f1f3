package dispatch

import (
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
	"exo/core/mono"
	"exo/core/wire"
)

// resendAfter is how long output may go unacknowledged, while leases are renewed, before it is sent again.
const resendAfter = 500 * time.Millisecond

type jobState int

const (
	held     jobState = iota // waiting, because a job has to run alone
	started                  // the runner has it
	finished                 // only its last output is still to be acknowledged
)

type job struct {
	*wire.Dispatch
	owner     cluster.Member
	state     jobState
	renewedAt mono.Time
	unacked   []inference.Output
	sentAt    mono.Time // when the owner last acknowledged output, or was sent the first of unacked
}

type attempt struct {
	request inference.RequestID
	attempt uint64
}

// highWater is the highest attempt seen from one boot of an owner.
type highWater struct {
	boot    cluster.BootID
	attempt uint64
}

// A Host holds the jobs of the generations whose rank 0 is ready on this node.
type Host struct {
	out   *outbox.Outbox
	peers *peers.Table
	files Files

	runners   map[cluster.Generation]effect.RunnerID
	prefixes  map[cluster.Generation][]uint32
	jobs      []*job // in order of arrival
	byAttempt map[attempt]*job
	latest    map[cluster.NodeID]highWater
}

// NewHost returns a host with no runners.
func NewHost(files Files, table *peers.Table, out *outbox.Outbox) *Host {
	return &Host{
		out: out, peers: table, files: files,
		runners:   map[cluster.Generation]effect.RunnerID{},
		prefixes:  map[cluster.Generation][]uint32{},
		byAttempt: map[attempt]*job{},
		latest:    map[cluster.NodeID]highWater{},
	}
}

// Open lets a generation take jobs.
func (h *Host) Open(g cluster.Generation, runner effect.RunnerID) { h.runners[g] = runner }

// Close hands a generation's unfinished jobs back to their owners. The failure may be nil.
func (h *Host) Close(g cluster.Generation, failure *cluster.Failure) {
	delete(h.runners, g)
	delete(h.prefixes, g)
	h.remove(func(j *job) bool {
		if j.Generation != g || j.state == finished {
			return false
		}
		dropped := &wire.Dropped{Attempt: j.Job.Attempt}
		if j.state == started {
			dropped.Failure = failure
		}
		h.out.Send(dropped, j.owner.Node)
		return true
	})
}

// Dispatch records a job. The next Reconcile starts it.
func (h *Host) Dispatch(now mono.Time, owner cluster.Member, d *wire.Dispatch) {
	// Running an attempt twice could splice two different continuations into one stream.
	if !h.raise(owner, d.Job.Attempt) {
		return
	}
	whole := h.withPrompt(owner, d)
	if _, open := h.runners[d.Generation]; !open || whole == nil {
		h.out.Send(&wire.Dropped{Attempt: d.Job.Attempt}, owner.Node)
		return
	}
	h.remove(func(j *job) bool { return j.Job.Request == d.Job.Request })
	j := &job{Dispatch: whole, owner: owner, renewedAt: now}
	h.jobs = append(h.jobs, j)
	h.byAttempt[attempt{d.Job.Request, d.Job.Attempt}] = j
}

// withPrompt fills in a prompt that the job shares with an earlier one. It returns nil if that is not here.
func (h *Host) withPrompt(owner cluster.Member, d *wire.Dispatch) *wire.Dispatch {
	if d.SamePromptAs == 0 {
		return d
	}
	i := slices.IndexFunc(h.jobs, func(j *job) bool { return j.owner == owner && j.Job.Attempt == d.SamePromptAs })
	if i < 0 {
		return nil
	}
	whole := *d
	whole.Job.Prompt = h.jobs[i].Job.Prompt
	whole.Job.Prompt.Seed = d.Job.Prompt.Seed
	return &whole
}

// raise updates the owner's high-water mark, and reports whether the attempt is above it.
func (h *Host) raise(owner cluster.Member, attempt uint64) bool {
	if known := h.latest[owner.Node]; known.boot == owner.Boot && attempt <= known.attempt {
		return false
	}
	h.latest[owner.Node] = highWater{owner.Boot, attempt}
	return true
}

// RenewLeases renews the listed jobs, cancels the owner's others, and reports whether any job ended. The
// reply resends lost output, and shows the owner that the payload stream works.
func (h *Host) RenewLeases(now mono.Time, owner cluster.Member, leases *wire.Leases) (ended bool) {
	h.raise(owner, leases.Latest)
	next := make(map[uint64]int, len(leases.Leases))
	for _, renew := range leases.Leases {
		next[renew.Attempt] = renew.Next
	}
	reply := &wire.Outputs{}
	h.remove(func(j *job) bool {
		if j.owner != owner || j.Job.Attempt > leases.Latest {
			return false
		}
		position, leased := next[j.Job.Attempt]
		if !leased {
			ended = ended || j.state != finished
			return true
		}
		delete(next, j.Job.Attempt)
		reply.Outputs = append(reply.Outputs, j.acknowledge(now, position)...)
		return false
	})
	for _, renew := range leases.Leases {
		if _, unknown := next[renew.Attempt]; unknown {
			h.out.Send(&wire.Dropped{Attempt: renew.Attempt}, owner.Node)
		}
	}
	if len(leases.Leases) > 0 {
		reply.Outputs = capToMessage(reply.Outputs)
		h.out.Send(reply, owner.Node)
	}
	return ended
}

// acknowledge forgets the output before a position, and returns what should be sent again.
func (j *job) acknowledge(now mono.Time, position int) []inference.Output {
	j.renewedAt = now
	before := len(j.unacked)
	j.unacked = slices.DeleteFunc(j.unacked, func(o inference.Output) bool { return o.Position < position })
	advanced := len(j.unacked) < before
	if !advanced && now.Sub(j.sentAt) < resendAfter+transit(j.unacked) {
		return nil
	}
	j.sentAt = now
	if advanced {
		return nil
	}
	return j.unacked
}

// Relay sends a step's output to the owners, in one message for each.
func (h *Host) Relay(now mono.Time, g cluster.Generation, outputs []inference.Output) {
	owners, batches := make([]cluster.NodeID, 0, 8), make([]*wire.Outputs, 0, 8)
	for _, output := range outputs {
		j := h.byAttempt[attempt{output.Request, output.Attempt}]
		if j == nil || j.Generation != g || j.state != started {
			continue
		}
		if output.Advances() {
			if len(j.unacked) == 0 {
				j.sentAt = now
			}
			j.unacked = append(j.unacked, output)
		}
		if output.Finish != nil {
			j.state = finished
			h.out.StatusChanged(outbox.WithNextBeat)
		}
		i := slices.Index(owners, j.owner.Node)
		if i < 0 {
			i, owners = len(owners), append(owners, j.owner.Node)
			batches = append(batches, &wire.Outputs{})
		}
		batches[i].Outputs = append(batches[i].Outputs, output)
	}
	for i, owner := range owners {
		h.out.Send(batches[i], owner)
	}
}

// Reconcile stops the jobs whose owner is gone, and starts those that may start.
func (h *Host) Reconcile(now mono.Time, state cluster.State) {
	h.remove(func(j *job) bool {
		_, alive := h.peers.Alive(j.owner)
		return !alive || now.Sub(j.renewedAt) >= leaseTTL
	})
	if !slices.ContainsFunc(h.jobs, func(j *job) bool { return j.state == held }) {
		return
	}
	// Jobs start in order, and none overtakes a job that has to run alone.
	occupied, reserved := map[cluster.Generation]bool{}, map[cluster.Generation]bool{}
	for _, j := range h.jobs {
		if j.state == finished {
			continue
		}
		adapterDir, ready := "", true
		if j.state == held {
			adapterDir, ready = h.locateAdapter(now, j)
		}
		if !ready {
			continue
		}
		if j.state == held && !reserved[j.Generation] && (!j.Alone || !occupied[j.Generation]) {
			j.state = started
			start := effect.StartJob{Runner: h.runners[j.Generation], Job: j.Job}
			// A job that is suspected of a crash prefills locally, in case the transferred KV was the
			// cause.
			_, prefillers := prefillersOf(j.Generation, state, h.peers)
			start.Job.AllowRemotePrefill = len(prefillers) > 0 && !j.Alone && generates(j.Job.Prompt)
			start.Job.AdapterDir = adapterDir
			h.out.Emit(start)
			h.out.StatusChanged(outbox.WithNextBeat)
			if j.SamePromptAs == 0 {
				h.rememberPrompt(j)
			}
		}
		occupied[j.Generation] = true
		reserved[j.Generation] = reserved[j.Generation] || j.Alone
	}
}

func (h *Host) rememberPrompt(j *job) {
	if marks := marksOf(j.Job.Prompt); len(marks) > 0 {
		h.prefixes[j.Generation] = remember(h.prefixes[j.Generation], marks)
		h.out.StatusChanged(outbox.AtOnce) // The chat's next turn may come before the next beat.
	}
}

// remove forgets the jobs that match, and takes them from their runner if it still runs.
func (h *Host) remove(matches func(*job) bool) {
	h.jobs = slices.DeleteFunc(h.jobs, func(j *job) bool {
		if !matches(j) {
			return false
		}
		if runner, open := h.runners[j.Generation]; open && j.state == started {
			h.out.Emit(effect.StopJob{Runner: runner, Request: j.Job.Request, Attempt: j.Job.Attempt})
			h.out.StatusChanged(outbox.WithNextBeat)
		}
		delete(h.byAttempt, attempt{j.Job.Request, j.Job.Attempt})
		return true
	})
}

// running returns an attempt if a runner holds it.
func (h *Host) running(runner effect.RunnerID, request inference.RequestID, number uint64) *job {
	if j := h.byAttempt[attempt{request, number}]; j != nil && j.state == started && h.runners[j.Generation] == runner {
		return j
	}
	return nil
}

// Requests returns the requests that a generation's runner holds.
func (h *Host) Requests(g cluster.Generation) []inference.RequestID {
	var requests []inference.RequestID
	for _, j := range h.jobs {
		if j.state == started && j.Generation == g {
			requests = append(requests, j.Job.Request)
		}
	}
	return requests
}

// HasJobs reports whether a generation's runner holds any.
func (h *Host) HasJobs(g cluster.Generation) bool {
	return slices.ContainsFunc(h.jobs, func(j *job) bool { return j.state == started && j.Generation == g })
}

// Prefixes returns hashes of the prompts that a generation's runner has prefilled lately, and so has
// probably cached.
func (h *Host) Prefixes(g cluster.Generation) []uint32 { return h.prefixes[g] }

// Generating reports whether a generation's runner has a job that generates tokens.
func (h *Host) Generating(g cluster.Generation) bool {
	return slices.ContainsFunc(h.jobs, func(j *job) bool { return j.Generation == g && j.state == started && generates(j.Job.Prompt) })
}

// RunsAlone reports whether a generation's runner holds a job that has it to itself.
func (h *Host) RunsAlone(g cluster.Generation) bool {
	return slices.ContainsFunc(h.jobs, func(j *job) bool { return j.Generation == g && j.state == started && j.Alone })
}

// ResetTimers renews the leases after the node was paused.
func (h *Host) ResetTimers(now mono.Time) {
	for _, j := range h.jobs {
		j.renewedAt = now
	}
}
