package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"exo/core/effect"
	"exo/core/input"
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
	"exo/core/mono"
	"exo/core/wire"
)

// Both limits are well within the watchdog's backstop, so the fault of the instance that prefills is
// never laid on the one that waits for it.
const (
	// transitLimit is how long a part of the cache that has been read may take to arrive.
	transitLimit = 15 * time.Second
	// stillLimit is how long the instance that prefills may get nothing done, for anyone.
	stillLimit = 30 * time.Second
)

// A delegation is one prompt that a runner of this node waits for another instance to read. To that
// instance it is an ordinary request, so it is counted, watched and cancelled as one.
type delegation struct {
	input.RunnerNeeds
	generation wire.Generation

	// The rest is set once the request has been sent.
	request *request
	helper  wire.Assignment
	// read is how far the helper has come, and arrived how far its cache has.
	read, arrived int
	// failure is set if the request has ended in any way but success.
	failure string

	progress        uint64
	movedAt, cameAt mono.Time
}

// Delegates hands long prompts to linked instances, and takes them back if that fails. The cache
// itself travels from rank to rank, outside the core.
type Delegates struct {
	out   *outbox.Outbox
	peers *peers.Table
	owner *Owner
	host  *Host

	open []*delegation
}

// NewDelegates returns delegates with nothing to do.
func NewDelegates(owner *Owner, host *Host, table *peers.Table, out *outbox.Outbox) *Delegates {
	return &Delegates{out: out, peers: table, owner: owner, host: host}
}

// Need takes in a runner's wish to have a prompt read, or its word that it waits no more.
func (ds *Delegates) Need(in input.RunnerNeeds) {
	ds.close(func(d *delegation) bool {
		return d.Runner == in.Runner && d.Request == in.Request && d.Attempt == in.Attempt
	})
	if j := ds.host.running(in.Runner, in.Request, in.Attempt); j != nil && len(in.Tokens) > 0 {
		ds.open = append(ds.open, &delegation{RunnerNeeds: in, generation: j.Generation, arrived: in.From})
	}
}

// Stepped takes in a runner's word of how much has arrived.
func (ds *Delegates) Stepped(now mono.Time, in input.RunnerStepped) {
	for _, d := range ds.open {
		for _, o := range in.Outputs {
			if d.Runner == in.Runner && o.Request == d.Request && o.Prefill != nil && o.Prefill.Done > d.arrived {
				d.arrived, d.cameAt = o.Prefill.Done, now
			}
		}
	}
}

// Review sends and judges the delegations. It calls helped for each runner on whose behalf another
// instance has made progress.
func (ds *Delegates) Review(now mono.Time, state wire.State, helped func(mono.Time, effect.RunnerID)) {
	ds.close(func(d *delegation) bool {
		j := ds.host.running(d.Runner, d.Request, d.Attempt)
		if j == nil {
			return true
		}
		if d.request == nil {
			d.failure = ds.send(now, d, j, state)
		}
		if d.failure == "" {
			d.failure = ds.judge(now, d, helped)
		}
		if d.failure != "" {
			ds.out.Note(effect.NoteTakenBack, "request %s is prefilled here after all: %s", d.Request, d.failure)
			ds.out.Emit(effect.TakeBack{Runner: d.Runner, Request: d.Request, Attempt: d.Attempt})
		}
		return d.failure != ""
	})
}

func (ds *Delegates) send(now mono.Time, d *delegation, j *job, state wire.State) (failure string) {
	own, helpers := helpersOf(d.generation, state, ds.peers)
	if len(helpers) == 0 || len(own.Shards) != len(d.Slots) {
		return "no linked instance is ready"
	}
	d.helper = *slices.MinFunc(helpers, func(a, b *wire.Assignment) int { return cmp.Compare(ds.owner.load(a), ds.owner.load(b)) })
	delivery := &wire.Delivery{Request: d.Request, Attempt: d.Attempt, Generation: d.generation.String(), From: d.From}
	for rank, shard := range own.Shards {
		delivery.Ranks = append(delivery.Ranks, wire.Recipient{Node: shard.Node, Slots: d.Slots[rank]})
	}
	d.request = &request{delegation: d, Generate: input.Generate{
		Request: wire.RequestID(fmt.Sprintf("%s-prefill-%d", d.Request, d.Attempt)), Model: state.Wish(own.Instance).Card.Model,
		Prompt: wire.Prompt{
			Task: wire.ReadAhead, Tokens: d.Tokens, Delivery: delivery,
			NoPrefixCache: j.Job.Prompt.NoPrefixCache, CacheSalt: j.Job.Prompt.CacheSalt,
			Caller: j.Job.Prompt.Caller, Group: j.Job.Prompt.Group,
		},
	}}
	d.movedAt, d.cameAt = now, now
	ds.owner.delegate(now, d.request, &d.helper)
	ds.out.Note(effect.NoteDelegated, "request %s has %d tokens prefilled by instance %s", d.Request, len(d.Tokens)-d.From, d.helper.Instance)
	return ""
}

func (ds *Delegates) judge(now mono.Time, d *delegation, helped func(mono.Time, effect.RunnerID)) (failure string) {
	var progress uint64
	for rank := range d.helper.Shards {
		report, _ := ds.peers.Report(&d.helper, rank)
		progress += report.Progress
	}
	moved := progress > d.progress
	if d.progress = max(d.progress, progress); moved {
		d.movedAt = now
	}
	switch {
	case d.read > d.arrived:
		if ds.out.Due(now, d.cameAt.Add(transitLimit)) {
			return fmt.Sprintf("nothing of its cache has arrived for %s", transitLimit)
		}
	case ds.out.Due(now, max(d.movedAt, d.cameAt).Add(stillLimit)):
		return fmt.Sprintf("instance %s has made no progress for %s", d.helper.Instance, stillLimit)
	case moved:
		helped(now, d.Runner)
	}
	return ""
}

// heard takes in one of the helper's outputs.
func (d *delegation) heard(now mono.Time, output wire.Output) {
	read := d.read
	switch finish := output.Finish; {
	case finish != nil && finish.Reason != wire.Stopped:
		d.failure = fmt.Sprintf("instance %s ended it as %s", d.helper.Instance, finish.Reason)
	case finish != nil:
		read = len(d.Tokens)
	case output.Prefill != nil:
		read = max(read, output.Prefill.Done)
	}
	if d.read <= d.arrived && read > d.arrived {
		d.cameAt = now // Nothing was owed until now.
	}
	d.read = read
}

func (ds *Delegates) close(matches func(*delegation) bool) {
	ds.open = slices.DeleteFunc(ds.open, func(d *delegation) bool {
		closes := matches(d)
		if closes && d.request != nil {
			ds.owner.Cancel(d.request.Request)
		}
		return closes
	})
}

// Excuse restarts the timers, because the node was not listening.
func (ds *Delegates) Excuse(now mono.Time) {
	for _, d := range ds.open {
		d.movedAt, d.cameAt = now, now
	}
}

// helpersOf returns a generation's assignment, and the ready ones that could prefill for it.
func helpersOf(g wire.Generation, state wire.State, table *peers.Table) (own *wire.Assignment, helpers []*wire.Assignment) {
	profileOf := func(m wire.Member) (wire.Profile, bool) {
		if peer, ok := table.Alive(m); ok {
			return peer.Reading.Profile, true
		}
		return wire.Profile{}, false
	}
	for _, link := range state.LiveLinks() {
		for _, id := range link.Decode {
			decoder, _ := state.Instance(id)
			if decoder.Assignment == nil || decoder.Assignment.Generation != g || Obstacle(decoder.Assignment, profileOf) != "" {
				continue
			}
			own = decoder.Assignment
			for _, id := range link.Prefill {
				if helper, _ := state.Instance(id); helper.Assignment != nil && table.Ready(helper.Assignment) && Obstacle(helper.Assignment, profileOf) == "" {
					helpers = append(helpers, helper.Assignment)
				}
			}
		}
	}
	return own, helpers
}

// Obstacle says why an assignment can take no part in a link, or nothing if it can.
func Obstacle(a *wire.Assignment, profileOf func(wire.Member) (wire.Profile, bool)) string {
	if a.Tensor {
		return "it is split by tensor"
	}
	for _, shard := range a.Shards {
		switch profile, linked := profileOf(shard.Member); {
		case !linked:
			return fmt.Sprintf("node %s does not answer", shard.Node.Short())
		case !profile.Has(wire.SharesPrefill):
			return fmt.Sprintf("node %s runs without --disaggregation", cmp.Or(profile.Name, shard.Node.Short()))
		}
	}
	return ""
}
