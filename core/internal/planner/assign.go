package planner

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"exo/core/effect"
	"exo/core/internal/peers"
	"exo/core/wire"
)

// shunAfter failures in a row, the node where the last one showed is used only if nothing else fits.
const shunAfter = 3

// ringAfter failures in a row, RDMA is given up.
const ringAfter = 2

func (p *Planner) room() Room {
	return Room{State: p.log.State(), Members: slices.Collect(p.peers.Members(p.log.State())), Idle: p.idle, NextPort: &p.nextPort}
}

// replace finds shards for an existing wish, on fewer nodes than it asked for if need be.
func (p *Planner) replace(instance wire.Instance, wish *wire.Wish) (Fit, error) {
	room := p.room()
	holds := func(peer *peers.Peer) bool {
		local, ok := peer.Reading.Shelf.Card(wish.Card.Model)
		return ok && wish.Card.Accepts(local)
	}
	if instance.OnDemand != nil {
		// A request would rather wait its turn than for a download.
		if fit, err := p.refit(room.only(holds), instance, wish); err == nil || errors.Is(err, errInUse) {
			return fit, err
		}
	}
	return p.refit(room, instance, wish)
}

func (p *Planner) refit(room Room, instance wire.Instance, wish *wire.Wish) (fit Fit, err error) {
	shunned := []wire.NodeID{""}
	if instance.Failures >= shunAfter && instance.LastFailure != nil {
		shunned = []wire.NodeID{instance.LastFailure.Node, ""}
	}
	lacksFiles := func(shard wire.Shard) bool { return !room.member(shard.Node).Reading.Shelf.Holds(wish.Card.Model) }
	for _, without := range shunned {
		rest := room.only(func(peer *peers.Peer) bool { return peer.Node != without })
		// What may be a request's fault is not worth making all the others wait for a download.
		needsFiles := without != "" && p.outages[instance.ID].tried
		for minNodes := max(min(wish.MinNodes, len(room.Members)), 1); minNodes >= 1; minNodes-- {
			for _, options := range transports(instance, wish.Options) {
				fit, err = rest.Fit(Need{Instance: instance.ID, Card: wish.Card, Options: options, MinNodes: minNodes, Cautious: failedToConnect(instance)})
				if err == nil && (!needsFiles || !slices.ContainsFunc(fit.Assignment.Shards, lacksFiles)) {
					return fit, nil
				}
			}
		}
	}
	return Fit{}, err
}

// transports returns the ways to join an instance's ranks, the best first. A ring is slower than
// RDMA, but better than a cable that is gone or that fails again and again.
func transports(instance wire.Instance, asked wire.Options) []wire.Options {
	ring := asked
	ring.RDMA = false
	switch {
	case !asked.RDMA:
		return []wire.Options{asked}
	case instance.Failures >= ringAfter:
		return []wire.Options{ring, asked}
	}
	return []wire.Options{asked, ring}
}

// failedToConnect reports whether the last generation may have been lost to its addresses.
func failedToConnect(instance wire.Instance) bool {
	failure := instance.LastFailure
	return instance.Failures > 0 && failure != nil && failure.Cause != wire.CauseSetup
}

// assign starts a new generation.
func (p *Planner) assign(instance wire.Instance, wish *wire.Wish, fit Fit) {
	for _, id := range fit.Evicts {
		p.unload(p.instance(id), fmt.Sprintf("%s needs its memory", wish.Card.Model))
	}
	a, state := fit.Assignment, p.log.State()
	a.Instance, a.Generation = instance.ID, wire.Generation{Session: state.Session, Index: state.Index + 1}
	instance.Assignment, instance.Waiting = &a, ""
	p.log.Append(wire.Entry{Instance: &instance})

	layout := make([]string, len(a.Shards))
	for rank, shard := range a.Shards {
		layout[rank] = fmt.Sprintf("layers %d-%d on %s", shard.StartLayer, shard.EndLayer-1, shard.Node.Short())
		if a.Tensor {
			layout[rank] = "a part of every layer on " + shard.Node.Short()
		}
	}
	if wish.RDMA && !a.RDMA() && len(a.Shards) > 1 {
		layout = append(layout, "over TCP, since RDMA does not work between them")
	}
	p.out.Note(effect.NotePlacement, "%s is generation %s: %s", wish.Card.Model, a.Generation, strings.Join(layout, ", "))
}
