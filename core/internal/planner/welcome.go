package planner

import (
	"slices"

	"exo/core/effect"
	"exo/core/internal/peers"
	"exo/core/mono"
	"exo/core/wire"
)

// Welcome takes stock of a new member, before it is sent the state and stops whatever that leaves
// out. What it already runs is kept, unless the session has something at least as good.
func (p *Planner) Welcome(now mono.Time, peer *peers.Peer, onDemand []wire.Instance) {
	// A master that has slept may still list what another has unloaded since.
	for _, instance := range p.log.State().Instances {
		if a := instance.Assignment; instance.OnDemand != nil && a != nil && a.Rank(peer.Member) >= 0 {
			if _, running := peer.Reading.Runner(a.Generation); !running {
				p.unload(instance, "its node does not run it")
			}
		}
	}
	for _, report := range peer.Reading.Runners {
		offered := report.Assignment
		if instance, wished := p.claimant(offered.Instance, onDemand); wished && p.peers.Admitted(&offered) && p.worthAdopting(&offered) {
			for _, shard := range offered.Shards {
				p.log.Expect(now, shard.Node)
			}
			instance.Assignment = &offered
			p.log.Append(wire.Entry{Instance: &instance})
			p.out.Note(effect.NotePlacement, "keeping generation %s, which node %s runs", offered.Generation, peer.Node.Short())
		} else if wished && p.crowdedOut(&offered, peer) {
			// Told nothing, the node would keep it beside what has been promised its memory.
			p.wait(instance, p.log.State().Wish(instance.ID), "its memory has gone to other instances")
		}
	}
	// The newcomer may be just what a parked instance lacked.
	for _, instance := range p.log.State().Instances {
		p.unpark(instance)
	}
}

// claimant returns the instance that a newcomer's runner would belong to, and whether anyone wants
// it. Records have been merged by now, but on-demand instances may be known to the newcomer alone.
func (p *Planner) claimant(id wire.InstanceID, onDemand []wire.Instance) (_ wire.Instance, wished bool) {
	instance := wire.Instance{ID: id, OnDemand: p.instance(id).OnDemand}
	if state := p.log.State(); state.Wish(id) != nil || state.Deleted(id) {
		return instance, !state.Deleted(id)
	}
	if i := slices.IndexFunc(onDemand, func(known wire.Instance) bool { return known.ID == id }); i >= 0 {
		instance.OnDemand = onDemand[i].OnDemand
	}
	return instance, instance.OnDemand != nil
}

func (p *Planner) worthAdopting(offered *wire.Assignment) bool {
	for rank, shard := range offered.Shards {
		_, member := p.log.State().Member(shard.Node)
		_, linked := p.peers.Linked(shard.Node)
		report, running := p.peers.Report(offered, rank)
		// A node that the master has not met yet gets the benefit of the doubt.
		if (member || linked) && (!running || report.Failure != nil || p.promisedSince(shard, offered.Instance)) {
			return false
		}
	}
	own := p.instance(offered.Instance).Assignment
	return own == nil || (own.Generation != offered.Generation && !p.peers.Ready(own) && p.knownReady(offered))
}

// crowdedOut reports whether a user's wish that the session has said nothing about has lost its
// room on a node.
func (p *Planner) crowdedOut(offered *wire.Assignment, peer *peers.Peer) bool {
	_, decided := p.log.State().Instance(offered.Instance)
	rank := offered.Rank(peer.Member)
	return !decided && p.log.State().Wish(offered.Instance) != nil && rank >= 0 && p.promisedSince(offered.Shards[rank], offered.Instance)
}

// promisedSince reports whether a shard's memory has gone to other instances since its node last
// spoke. What the node itself reports running together fits together.
func (p *Planner) promisedSince(shard wire.Shard, id wire.InstanceID) bool {
	peer, _ := p.peers.Alive(shard.Member)
	unreported := func(other wire.Instance) bool {
		if other.ID == id || other.Assignment == nil || other.Assignment.Rank(shard.Member) < 0 {
			return false
		}
		_, reported := peer.Reading.Runner(other.Assignment.Generation)
		return !reported
	}
	return slices.ContainsFunc(p.log.State().Instances, unreported) && free(peer, p.room().promised(id, nil)) < shard.Bytes
}

// knownReady goes by any rank, since rank 0 may be on a node that the master has not met yet.
func (p *Planner) knownReady(a *wire.Assignment) bool {
	return slices.ContainsFunc(a.Shards, func(shard wire.Shard) bool {
		report, _ := p.peers.Report(a, a.Rank(shard.Member))
		return report.Phase.Ready()
	})
}

func (p *Planner) unpark(instance wire.Instance) {
	if instance.Parked {
		delete(p.outages, instance.ID)
		p.log.Append(wire.Entry{Instance: &wire.Instance{ID: instance.ID, LastFailure: instance.LastFailure, OnDemand: instance.OnDemand}})
	}
}
