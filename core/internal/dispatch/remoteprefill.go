package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
	"exo/core/input"
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
	"exo/core/mono"
)

// Both limits are well below the watchdog's backstop, so a decode instance is never declared stalled
// because its prefill instance is.
const (
	// transitLimit is how long a KV chunk may take to arrive once it is computed.
	transitLimit = 15 * time.Second
	// stallLimit is how long the prefill instance may make no progress on any request.
	stallLimit = 30 * time.Second
)

// A remotePrefill is one prompt that a linked instance prefills for a runner of this node. That instance
// sees an ordinary request, which is counted, watched and cancelled like any other.
type remotePrefill struct {
	input.RunnerPrefillRequest
	generation cluster.Generation

	// The rest is set once the request has been sent.
	request   *request
	prefiller cluster.Assignment
	// prefilled counts the tokens that the prefiller has computed, and arrived those whose KV is here.
	prefilled, arrived int
	// failure is set if the request has ended in any way but success.
	failure string

	progress               uint64
	progressAt, receivedAt mono.Time
}

// RemotePrefills sends long prompts to linked instances, and falls back to local prefill if that fails. The
// KV cache travels from rank to rank, outside the core.
type RemotePrefills struct {
	out   *outbox.Outbox
	peers *peers.Table
	owner *Owner
	host  *Host

	open []*remotePrefill
}

// NewRemotePrefills returns an empty set.
func NewRemotePrefills(owner *Owner, host *Host, table *peers.Table, out *outbox.Outbox) *RemotePrefills {
	return &RemotePrefills{out: out, peers: table, owner: owner, host: host}
}

// Request starts or withdraws a remote prefill for a runner.
func (ds *RemotePrefills) Request(in input.RunnerPrefillRequest) {
	ds.close(func(d *remotePrefill) bool {
		return d.Runner == in.Runner && d.Request == in.Request && d.Attempt == in.Attempt
	})
	if j := ds.host.running(in.Runner, in.Request, in.Attempt); j != nil && len(in.Tokens) > 0 {
		ds.open = append(ds.open, &remotePrefill{RunnerPrefillRequest: in, generation: j.Generation, arrived: in.From})
	}
}

// Stepped records how much KV has reached a runner.
func (ds *RemotePrefills) Stepped(now mono.Time, in input.RunnerStepped) {
	for _, d := range ds.open {
		for _, o := range in.Outputs {
			if d.Runner == in.Runner && o.Request == d.Request && o.Prefill != nil && o.Prefill.Done > d.arrived {
				d.arrived, d.receivedAt = o.Prefill.Done, now
			}
		}
	}
}

// Reconcile starts new remote prefills and times out stuck ones. It calls progressed for each runner whose
// prefiller has made progress.
func (ds *RemotePrefills) Reconcile(now mono.Time, state cluster.State, progressed func(mono.Time, effect.RunnerID)) {
	ds.close(func(d *remotePrefill) bool {
		j := ds.host.running(d.Runner, d.Request, d.Attempt)
		if j == nil {
			return true
		}
		if d.request == nil {
			d.failure = ds.send(now, d, j, state)
		}
		if d.failure == "" {
			d.failure = ds.check(now, d, progressed)
		}
		if d.failure != "" {
			ds.out.Eventf(effect.EventPrefillFallback, "request %s is prefilled here after all: %s", d.Request, d.failure)
			ds.out.Emit(effect.PrefillLocally{Runner: d.Runner, Request: d.Request, Attempt: d.Attempt})
		}
		return d.failure != ""
	})
}

func (ds *RemotePrefills) send(now mono.Time, d *remotePrefill, j *job, state cluster.State) (failure string) {
	own, prefillers := prefillersOf(d.generation, state, ds.peers)
	if len(prefillers) == 0 || len(own.Shards) != len(d.Slots) {
		return "no linked instance is ready"
	}
	d.prefiller = *slices.MinFunc(prefillers, func(a, b *cluster.Assignment) int { return cmp.Compare(ds.owner.load(a), ds.owner.load(b)) })
	transfer := &inference.KVTransfer{Request: d.Request, Attempt: d.Attempt, Generation: d.generation.String(), From: d.From}
	for rank, shard := range own.Shards {
		transfer.Ranks = append(transfer.Ranks, inference.Recipient{Node: string(shard.Node), Slots: d.Slots[rank]})
	}
	d.request = &request{remotePrefill: d, Generate: input.Generate{
		Request: inference.RequestID(fmt.Sprintf("%s-prefill-%d", d.Request, d.Attempt)), Model: state.Spec(own.Instance).Card.Model,
		Prompt: inference.Prompt{
			Task: inference.PrefillOnly, Tokens: d.Tokens, KVTransfer: transfer,
			NoPrefixCache: j.Job.Prompt.NoPrefixCache, CacheSalt: j.Job.Prompt.CacheSalt,
			Caller: j.Job.Prompt.Caller, Group: j.Job.Prompt.Group,
		},
	}}
	d.progressAt, d.receivedAt = now, now
	ds.owner.sendPrefill(now, d.request, &d.prefiller)
	ds.out.Eventf(effect.EventRemotePrefill, "request %s has %d tokens prefilled by instance %s", d.Request, len(d.Tokens)-d.From, d.prefiller.Instance)
	return ""
}

func (ds *RemotePrefills) check(now mono.Time, d *remotePrefill, progressed func(mono.Time, effect.RunnerID)) (failure string) {
	var progress uint64
	for rank := range d.prefiller.Shards {
		report, _ := ds.peers.Report(&d.prefiller, rank)
		progress += report.Progress
	}
	moved := progress > d.progress
	if d.progress = max(d.progress, progress); moved {
		d.progressAt = now
	}
	switch {
	case d.prefilled > d.arrived:
		if ds.out.Due(now, d.receivedAt.Add(transitLimit)) {
			return fmt.Sprintf("nothing of its cache has arrived for %s", transitLimit)
		}
	case ds.out.Due(now, max(d.progressAt, d.receivedAt).Add(stallLimit)):
		return fmt.Sprintf("instance %s has made no progress for %s", d.prefiller.Instance, stallLimit)
	case moved:
		progressed(now, d.Runner)
	}
	return ""
}

// observe records one of the prefiller's outputs.
func (d *remotePrefill) observe(now mono.Time, output inference.Output) {
	read := d.prefilled
	switch finish := output.Finish; {
	case finish != nil && finish.Reason != inference.Stopped:
		d.failure = fmt.Sprintf("instance %s ended it as %s", d.prefiller.Instance, finish.Reason)
	case finish != nil:
		read = len(d.Tokens)
	case output.Prefill != nil:
		read = max(read, output.Prefill.Done)
	}
	if d.prefilled <= d.arrived && read > d.arrived {
		d.receivedAt = now // No KV was in transit until now.
	}
	d.prefilled = read
}

func (ds *RemotePrefills) close(matches func(*remotePrefill) bool) {
	ds.open = slices.DeleteFunc(ds.open, func(d *remotePrefill) bool {
		closes := matches(d)
		if closes && d.request != nil {
			ds.owner.Cancel(d.request.Request)
		}
		return closes
	})
}

// ResetTimers restarts the timers after the node was paused.
func (ds *RemotePrefills) ResetTimers(now mono.Time) {
	for _, d := range ds.open {
		d.progressAt, d.receivedAt = now, now
	}
}

// prefillersOf returns a generation's assignment, and the ready ones that could prefill for it.
func prefillersOf(g cluster.Generation, state cluster.State, table *peers.Table) (own *cluster.Assignment, prefillers []*cluster.Assignment) {
	profileOf := func(m cluster.Member) (cluster.Profile, bool) {
		if peer, ok := table.Alive(m); ok {
			return peer.Status.Profile, true
		}
		return cluster.Profile{}, false
	}
	usable := func(a *cluster.Assignment) bool { return LinkProblem(a, profileOf, cluster.NodeID.Short) == "" }
	for _, link := range state.LiveLinks() {
		for _, id := range link.Decode {
			decoder, _ := state.Instance(id)
			if decoder.Assignment == nil || decoder.Assignment.Generation != g || !usable(decoder.Assignment) {
				continue
			}
			own = decoder.Assignment
			for _, id := range link.Prefill {
				if prefiller, _ := state.Instance(id); prefiller.Assignment != nil && table.Ready(prefiller.Assignment) && usable(prefiller.Assignment) {
					prefillers = append(prefillers, prefiller.Assignment)
				}
			}
		}
	}
	return own, prefillers
}

// LinkProblem returns why an assignment cannot take part in disaggregated prefill, or else nothing.
func LinkProblem(a *cluster.Assignment, profileOf func(cluster.Member) (cluster.Profile, bool), name func(cluster.NodeID) string) string {
	if a.Tensor {
		return "it is split by tensor"
	}
	for _, shard := range a.Shards {
		switch profile, linked := profileOf(shard.Member); {
		case !linked:
			return fmt.Sprintf("node %s does not answer", name(shard.Node))
		case !profile.Has(cluster.DisaggregationFeature):
			return fmt.Sprintf("node %s runs without --disaggregation", name(shard.Node))
		}
	}
	return ""
}
