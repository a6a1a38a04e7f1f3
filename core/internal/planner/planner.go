// Package planner is the master's work: it turns wishes into assignments, and replaces those that
// fail.
package planner

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"exo/core/effect"
	"exo/core/internal/idle"
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
	"exo/core/internal/replication"
	"exo/core/mono"
	"exo/core/wire"
)

// parkAfter failures in a row, an instance is left alone.
const parkAfter = 5

// backoff returns the wait after so many failures in a row: none, then 1, 2 and 4 seconds.
func backoff(failures int) time.Duration {
	if failures < 2 {
		return 0
	}
	return time.Second << (failures - 2)
}

// An outage lasts from an instance's failure until it is ready again.
type outage struct {
	cause   wire.Cause
	since   mono.Time
	retryAt mono.Time
	// tried says that the generation that failed last had been given a request, which may be to blame.
	tried bool
}

// A Planner lives as long as its node is master of one session.
type Planner struct {
	out      *outbox.Outbox
	peers    *peers.Table
	log      *replication.Log
	outages  map[wire.InstanceID]outage
	idle     idle.Spells
	nextPort uint64
}

// New returns the planner of the session that log belongs to.
func New(log *replication.Log, table *peers.Table, out *outbox.Outbox) *Planner {
	return &Planner{
		out: out, peers: table, log: log,
		outages:  map[wire.InstanceID]outage{},
		nextPort: log.State().Session.Spell,
	}
}

// Review gives every wish a working assignment, or a reason for having none.
// Users' wishes come first, and so have the first claim on memory.
func (p *Planner) Review(now mono.Time, spells idle.Spells) {
	p.idle = spells
	for _, record := range p.log.State().Records {
		if record.Wish == nil {
			delete(p.outages, record.ID)
			continue
		}
		instance := p.instance(record.ID)
		if instance.Assignment != nil {
			p.tend(now, instance, record.Wish)
		} else {
			p.restore(now, instance, record.Wish)
		}
	}
	p.reviewOnDemand(now)
}

func (p *Planner) instance(id wire.InstanceID) wire.Instance {
	instance, _ := p.log.State().Instance(id)
	instance.ID = id
	return instance
}

// tend looks after an instance that has an assignment.
func (p *Planner) tend(now mono.Time, instance wire.Instance, wish *wire.Wish) {
	assignment := instance.Assignment
	if report, _ := p.peers.Report(assignment, 0); report.Proven && instance.Failures > 0 {
		instance.Failures = 0
		p.log.Append(wire.Entry{Instance: new(instance)})
	}
	if failure := p.diagnose(assignment); failure != nil {
		p.restore(now, p.recordFailure(now, instance, failure), wish)
		return
	}
	if !p.log.State().Witnessed(wish) {
		instance.Assignment = nil
		p.restore(now, instance, wish)
		return
	}
	if slices.ContainsFunc(assignment.Shards, p.leaving) {
		// If it fits nowhere else, it may as well serve until the node has gone.
		if fit, err := p.replace(instance, wish); err == nil {
			p.assign(instance, wish, fit)
		}
		return
	}
	if down, ok := p.outages[instance.ID]; ok && p.peers.Ready(assignment) {
		delete(p.outages, instance.ID)
		p.out.Emit(effect.Note{
			Kind: effect.NoteRecovery, Cause: down.cause, Took: now.Sub(down.since),
			Text: fmt.Sprintf("%s serves again", wish.Card.Model),
		})
	}
}

// diagnose returns why an assignment can no longer work, or nil.
func (p *Planner) diagnose(a *wire.Assignment) *wire.Failure {
	for _, shard := range a.Shards {
		if member, _ := p.log.State().Member(shard.Node); member != shard.Member && !slices.Contains(p.log.State().Expected, shard.Node) {
			return &wire.Failure{Cause: wire.CauseNodeLost, Node: shard.Node, Detail: "the node left the cluster"}
		}
	}
	for rank := range a.Shards {
		if report, ok := p.peers.Report(a, rank); ok && report.Failure != nil {
			return report.Failure
		}
	}
	return nil
}

func (p *Planner) recordFailure(now mono.Time, instance wire.Instance, failure *wire.Failure) wire.Instance {
	down, ok := p.outages[instance.ID]
	if !ok {
		down = outage{cause: failure.Cause, since: now}
	}
	if failure.Cause == wire.CauseNodeLost {
		down.cause = failure.Cause // It explains a broken ring seen just before, and is not the model's fault.
	} else {
		report, _ := p.peers.Report(instance.Assignment, 0)
		// Failures under a request may move a model but not park it. Requests have a limit of their
		// own, and no client may take a model away from all the others.
		if !report.Tried || instance.Failures < shunAfter {
			instance.Failures++
		}
		down.retryAt, down.tried = now.Add(backoff(instance.Failures)), report.Tried
	}
	p.outages[instance.ID] = down
	instance.Assignment, instance.LastFailure = nil, failure
	instance.Parked = instance.Failures >= parkAfter
	return instance
}

// restore looks after an instance that has no assignment.
func (p *Planner) restore(now mono.Time, instance wire.Instance, wish *wire.Wish) {
	_, known := p.log.State().Instance(instance.ID)
	switch {
	case instance.Parked:
		p.wait(instance, wish, fmt.Sprintf("it failed %d times in a row, last %s", instance.Failures, instance.LastFailure))
	case len(p.log.State().Expected) > 0:
		// With no word on an instance, nodes keep what they run for it.
		if known {
			p.wait(instance, wish, "waiting for nodes to rejoin")
		}
	case !p.log.State().Witnessed(wish):
		p.wait(instance, wish, "it was asked for in another cluster, none of whose nodes is here")
	case !p.out.Due(now, p.outages[instance.ID].retryAt):
		p.wait(instance, wish, fmt.Sprintf("about to try again after a failure %s", instance.LastFailure))
	default:
		p.seekRoom(instance, wish)
	}
}

func (p *Planner) seekRoom(instance wire.Instance, wish *wire.Wish) {
	switch fit, err := p.replace(instance, wish); {
	case err == nil:
		p.assign(instance, wish, fit)
	case errors.Is(err, errInUse):
		p.wait(instance, wish, err.Error())
	case !p.instance(instance.ID).ShortOfRoom():
		// Requests wait for a node that was lost to return, but not for one that was never there.
		instance.Parked = instance.OnDemand != nil && instance.LastFailure == nil
		p.wait(instance, wish, wire.NoRoom+err.Error())
	}
}

func (p *Planner) wait(instance wire.Instance, wish *wire.Wish, reason string) {
	if p.instance(instance.ID).Waiting != reason {
		instance.Waiting = reason
		p.log.Append(wire.Entry{Instance: &instance})
		p.out.Note(effect.NotePlacement, "%s is not placed: %s", wish.Card.Model, reason)
	}
}

func (p *Planner) leaving(shard wire.Shard) bool {
	peer, ok := p.peers.Alive(shard.Member)
	return ok && peer.Heartbeat.Leaving
}
