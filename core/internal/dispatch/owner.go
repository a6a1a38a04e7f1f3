// Package dispatch carries requests to runners and their output back.
//
// The node that accepted or adopted a request is its [Owner], and the node of rank 0 is its [Host]. They talk
// directly, so elections do not affect requests. The owner accepts only the next position of the current
// attempt. When it loses an attempt it starts another, which replays the tokens so far. So the client sees
// one stream, with no gap and no repeat.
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
	"exo/core/wire"
)

const (
	// maxRequests bounds the requests that one node owns.
	maxRequests = 1024
	// reservedRequests of those are for callers with fewer than fewRequests, so that no one caller
	// can shut the others out.
	reservedRequests, fewRequests = 64, 8
	// After aloneAfter runner failures, a request runs in a batch of its own. If that fails too, it is
	// refused.
	aloneAfter = 2
	// A request that produces clearedAfter more tokens, one image or one window's transcript did not cause
	// the last failure: its replay would have failed again.
	clearedAfter = 64
	// maxEmptyAttempts bounds the attempts in a row that produce nothing, whatever the reason.
	maxEmptyAttempts = 20
	// leaseTTL is how long an owner and a host wait for each other on the payload stream, which can be
	// stuck while heartbeats still pass.
	leaseTTL = 15 * time.Second
)

type request struct {
	input.Generate
	tokens []int32
	// acceptedAt and promptTokens are only for its summary.
	acceptedAt   mono.Time
	promptTokens int
	// remotePrefill is set on an internal request for a remote prefill, which is never retried.
	remotePrefill *remotePrefill
	// consumer is set on an adopted request.
	consumer Consumer

	attempt    uint64 // zero while the request waits
	host       cluster.Member
	instance   cluster.InstanceID
	generation cluster.Generation
	// since is when the request was last sent or, while it waits, when an instance was last on its way.
	since mono.Time
	// queueDeadline is when it stops waiting for other models to free memory. It is zero unless it waits
	// for that.
	queueDeadline mono.Time
	// onDemand says that the request keeps an on-demand instance alive, and needsInstance that none exists
	// yet.
	onDemand, needsInstance bool

	// unconfirmed is the size of the prompt that was sent, until the runner has accepted it.
	unconfirmed int
	marks       []mark // of the prompt, once they are needed

	sent          bool
	avoid         cluster.Generation // has just dropped the request, though its status may still say ready
	failures      int
	failedAt      int // the position at the last failure
	emptyAttempts int
}

// A Consumer takes the place of a request's client.
type Consumer interface {
	// Hold reports whether the request is to go on waiting, instead of being sent to a host.
	Hold(now mono.Time, host cluster.Member) bool
	Take(now mono.Time, output inference.Output)
	Fail(cluster.StatusError)
}

// An Owner holds the requests that this node has accepted.
type Owner struct {
	out       *outbox.Outbox
	peers     *peers.Table
	keepAlive time.Duration // the default for requests

	requests []*request // in order of arrival
	byID     map[inference.RequestID]*request
	latest   uint64
	hosts    []*host // those that may hold one of this node's jobs
	closed   bool
	// congestion lists the hosts for which requests were waiting at the last reconcile.
	congestion []cluster.Member
}

type host struct {
	cluster.Member
	heardAt mono.Time
}

// NewOwner returns an owner with no requests.
func NewOwner(keepAlive time.Duration, table *peers.Table, out *outbox.Outbox) *Owner {
	return &Owner{out: out, peers: table, keepAlive: keepAlive, byID: map[inference.RequestID]*request{}}
}

// Len returns the number of requests in flight.
func (o *Owner) Len() int { return len(o.requests) }

// Accepted returns the number of clients' requests in flight.
func (o *Owner) Accepted() (count int) {
	for _, r := range o.requests {
		if r.remotePrefill == nil {
			count++
		}
	}
	return count
}

func (o *Owner) sendPrefill(now mono.Time, r *request, to *cluster.Assignment) {
	o.requests, o.byID[r.Request] = append(o.requests, r), r
	o.send(now, r, to)
}

// Accept accepts a request. The next Reconcile sends it.
func (o *Owner) Accept(now mono.Time, in input.Generate) {
	r := &request{Generate: in, acceptedAt: now, since: now}
	all, own := o.inFlight(in.Prompt.Caller)
	switch {
	case o.closed:
		o.refuse(r, cluster.Unavailable, "this node is shutting down")
	case all >= maxRequests:
		o.refuse(r, cluster.Busy, fmt.Sprintf("this node has %d requests in flight already", maxRequests))
	case all >= maxRequests-reservedRequests && own >= fewRequests:
		o.refuse(r, cluster.Busy, fmt.Sprintf("this node has %d requests in flight already, and keeps its last places for other callers", all))
	default:
		o.requests = append(o.requests, r)
		o.byID[in.Request] = r
	}
}

// inFlight leaves out adopted requests, which have limits of their own.
func (o *Owner) inFlight(caller string) (all, own int) {
	for _, r := range o.requests {
		if r.consumer != nil {
			continue
		}
		if all++; r.Prompt.Caller == caller {
			own++
		}
	}
	return all, own
}

// Adopt runs a request that some node has accepted, from its tokens so far. The next Reconcile sends it.
func (o *Owner) Adopt(now, acceptedAt mono.Time, in input.Generate, tokens []int32, consumer Consumer) {
	r := &request{Generate: in, acceptedAt: acceptedAt, since: now, tokens: tokens, consumer: consumer}
	o.requests, o.byID[r.Request] = append(o.requests, r), r
}

// Cancel ends a request, and frees its place in the runner at once.
func (o *Owner) Cancel(id inference.RequestID) {
	if r, ok := o.byID[id]; ok {
		o.forget(r)
		if r.attempt != 0 {
			o.renew(r.host)
		}
	}
}

// Outputs records a host's output, and reports whether that ended a request or made room for one.
func (o *Owner) Outputs(now mono.Time, from cluster.Member, outputs []inference.Output) (changed bool) {
	if h := o.host(from); h != nil {
		h.heardAt = now
	}
	for _, output := range outputs {
		r, ok := o.byID[output.Request]
		if !ok || r.attempt == 0 || output.Attempt != r.attempt || output.Position != len(r.tokens) {
			continue
		}
		changed, r.unconfirmed = changed || (r.unconfirmed > 0 && len(o.congestion) > 0), 0
		if output.Prefill != nil && output.Position == 0 {
			r.promptTokens = output.Prefill.Total
		}
		if output.Advances() {
			r.tokens, r.emptyAttempts = append(r.tokens, output.Tokens...), 0
		} else if len(r.tokens) > 0 && r.Prompt.Task != inference.GenerateImages {
			continue // The client need not know of a replay.
		}
		switch {
		case r.remotePrefill != nil:
			r.remotePrefill.observe(now, output)
		case r.consumer != nil:
			r.consumer.Take(now, output)
		default:
			o.out.Emit(effect.Deliver{Output: output})
		}
		if output.Finish != nil {
			o.forget(r)
			changed = true
		}
	}
	return changed
}

// Dropped handles a host's report that an attempt is over.
func (o *Owner) Dropped(now mono.Time, dropped *wire.Dropped) {
	i := slices.IndexFunc(o.requests, func(r *request) bool { return r.attempt != 0 && r.attempt == dropped.Attempt })
	if i < 0 {
		return
	}
	r := o.requests[i]
	if failure := dropped.Failure; failure != nil && failure.Cause != cluster.CauseNodeLost {
		if gained := len(r.tokens) - r.failedAt; gained >= clearedAfter || (gained > 0 && (r.Prompt.Task == inference.GenerateImages || r.Prompt.Task == inference.Transcribe)) {
			r.failures = 0
		}
		r.failedAt = len(r.tokens)
		if r.failures++; r.failures > aloneAfter {
			o.refuse(r, cluster.Unavailable, fmt.Sprintf(
				"the runner failed %d times with this request, the last time with no other: %s", r.failures, failure))
			return
		}
	}
	o.detach(now, r)
}

func (o *Owner) detach(now mono.Time, r *request) {
	if r.remotePrefill != nil {
		o.refuse(r, cluster.Unavailable, fmt.Sprintf("instance %s has failed or is out of reach", r.instance))
		return
	}
	r.attempt, r.avoid, r.since = 0, r.generation, now
	if r.emptyAttempts++; r.emptyAttempts >= maxEmptyAttempts {
		o.refuse(r, cluster.Unavailable, fmt.Sprintf("%d attempts in a row to run the request produced no output", maxEmptyAttempts))
	}
}

// Reconcile routes waiting requests, and retries those whose host is gone. Until the node is settled, it
// may not know every spec and inventory.
func (o *Owner) Reconcile(now mono.Time, state cluster.State, settled bool) {
	o.congestion = nil
	for _, r := range slices.Clone(o.requests) {
		if r.attempt != 0 && o.hostGone(now, r) {
			o.detach(now, r)
		}
		if r.attempt == 0 && o.byID[r.Request] == r {
			o.route(now, r, state, settled)
		}
	}
}

func (o *Owner) hostGone(now mono.Time, r *request) bool {
	_, alive := o.peers.Alive(r.host)
	return !alive || now.Sub(max(r.since, o.host(r.host).heardAt)) >= leaseTTL
}

func (o *Owner) send(now mono.Time, r *request, a *cluster.Assignment) {
	if r.sent {
		o.out.Eventf(effect.EventResume, "request %s resumes at token %d on generation %s", r.Request, len(r.tokens), a.Generation)
	}
	prompt, samePromptAs := r.Prompt, uint64(0)
	if sibling := o.sibling(r, a.Generation); sibling != nil {
		prompt, samePromptAs = inference.Prompt{Seed: prompt.Seed}, sibling.attempt
	}
	o.latest++
	r.attempt, r.host, r.generation, r.since, r.sent = o.latest, a.Shards[0].Member, a.Generation, now, true
	r.instance, r.queueDeadline, r.unconfirmed = a.Instance, 0, sizeOf(prompt)
	if o.host(r.host) == nil {
		o.hosts = append(o.hosts, &host{Member: r.host})
	}
	o.out.Send(&wire.Dispatch{
		Generation: a.Generation,
		Job:        inference.Job{Request: r.Request, Attempt: r.attempt, Prompt: prompt, Replay: slices.Clip(r.tokens)},
		Alone:      r.failures >= aloneAfter,

		SamePromptAs: samePromptAs,
	}, r.host.Node)
}

// LoadRequests lists, for this node's status, the models that its requests need on demand.
func (o *Owner) LoadRequests() (requests []cluster.LoadRequest) {
	for _, r := range o.requests {
		if !r.onDemand {
			continue
		}
		i := slices.IndexFunc(requests, func(d cluster.LoadRequest) bool { return d.Model == r.Model })
		if i < 0 {
			i, requests = len(requests), append(requests, cluster.LoadRequest{Model: r.Model})
		}
		requests[i].KeepAlive = *cmp.Or(r.KeepAlive, &o.keepAlive)
		requests[i].NeedsInstance = requests[i].NeedsInstance || r.needsInstance
	}
	return requests
}

// Beat renews the leases on every host, and forgets a host once it has been sent an empty list.
func (o *Owner) Beat() {
	o.hosts = slices.DeleteFunc(o.hosts, func(h *host) bool { return o.renew(h.Member) == 0 })
	for _, r := range o.requests {
		r.avoid = cluster.Generation{}
	}
}

func (o *Owner) renew(from cluster.Member) int {
	leases := &wire.Leases{Latest: o.latest}
	for _, r := range o.requests {
		if r.attempt != 0 && r.host == from {
			leases.Leases = append(leases.Leases, wire.Lease{Attempt: r.attempt, Next: len(r.tokens)})
		}
	}
	if _, alive := o.peers.Alive(from); alive {
		o.out.Send(leases, from.Node)
	}
	return len(leases.Leases)
}

func (o *Owner) host(m cluster.Member) *host {
	if i := slices.IndexFunc(o.hosts, func(h *host) bool { return h.Member == m }); i >= 0 {
		return o.hosts[i]
	}
	return nil
}

// ResetTimers renews the leases after the node was paused.
func (o *Owner) ResetTimers(now mono.Time) {
	for _, r := range o.requests {
		r.since, r.queueDeadline = now, 0
	}
}

// Drain refuses requests from now on, and lets those in flight go on.
func (o *Owner) Drain() { o.closed = true }

// Close ends every request.
func (o *Owner) Close() {
	for len(o.requests) > 0 {
		o.refuse(o.requests[0], cluster.Unavailable, "this node is shutting down")
	}
}

func (o *Owner) refuse(r *request, code cluster.ErrorCode, reason string) {
	o.forget(r)
	switch err := (cluster.StatusError{Code: code, Reason: reason}); {
	case r.remotePrefill != nil:
		r.remotePrefill.failure = reason
	case r.consumer != nil:
		r.consumer.Fail(err)
	default:
		o.out.Emit(effect.Refuse{Request: r.Request, Err: err})
	}
}

func (o *Owner) forget(r *request) {
	o.requests = slices.DeleteFunc(o.requests, func(other *request) bool { return other == r })
	delete(o.byID, r.Request)
}
