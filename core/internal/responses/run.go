package responses

import (
	"fmt"
	"time"

	"exo/core/cluster"
	"exo/core/inference"
	"exo/core/input"
	"exo/core/mono"
)

// handoverLimit is how long a request waits for its log to reach the node of rank 0. After that, it runs
// from where it is.
const handoverLimit = 5 * time.Second

// A run is a response's request on this node, and consumes its output.
type run struct {
	store    *Store
	response *response
	request  inference.RequestID
	failure  *cluster.StatusError

	// movable is false once the request has been sent, and for a response that was handed to this node. So
	// two nodes cannot pass one back and forth.
	movable bool
	// successor is the node that the response is to be handed to, since heldAt.
	successor cluster.Member
	heldAt    mono.Time
}

func (s *Store) start(now mono.Time, r *response, j job, movable bool) {
	s.stop(r)
	// After a partition, two owners may reach one runner. Their requests must not replace each other.
	request := inference.RequestID(fmt.Sprintf("%s.%s-%d", r.id.Request, s.peers.Self.Node.Short(), r.epoch))
	r.run, s.started = &run{store: s, response: r, request: request, movable: movable}, true
	s.requests.Adopt(now, r.bornAt, input.Generate{Request: request, Model: j.Model, Prompt: j.Prompt}, r.tokens(), r.run)
}

func (s *Store) stop(r *response) {
	if r.run != nil {
		s.requests.Cancel(r.run.request)
		r.run, s.started = nil, true
	}
}

// Hold keeps the request from a host that is to become its owner instead.
func (x *run) Hold(now mono.Time, host cluster.Member) bool {
	if x.response.owner == nil {
		return true
	}
	if x.successor == (cluster.Member{}) {
		x.heldAt = now
	}
	peer, alive := x.store.peers.Alive(host)
	if !x.movable || !alive || peer == x.store.peers.Self || peer.Heartbeat.Leaving || x.store.out.Due(now, x.heldAt.Add(handoverLimit)) {
		x.movable, x.successor = false, cluster.Member{}
		return false
	}
	x.successor = host
	x.response.owner.enlist(now, host)
	return true
}

// Take appends an output to the log.
func (x *run) Take(now mono.Time, output inference.Output) {
	r := x.response
	output.Request = r.id.Request
	entry := cluster.ResponseEntry{Output: &output}
	if output.Finish != nil {
		entry.End, r.run = &cluster.ResponseEnd{Age: now.Sub(r.bornAt)}, nil
	}
	r.append(entry)
	x.store.replicate(now, r)
}

// Fail leaves the error for the next reconcile.
func (x *run) Fail(err cluster.StatusError) { x.failure = &err }
