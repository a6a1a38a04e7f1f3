package planner

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"exo/core/effect"
	"exo/core/internal/peers"
	"exo/core/internal/placement"
	"exo/core/wire"
)

// shunAfter failures in a row, the node where the last one showed is used only if nothing else fits.
const shunAfter = 3

// replace finds shards for an existing wish, on fewer nodes than it asked for if need be.
func (p *Planner) replace(instance wire.Instance, wish *wire.Wish) (shards []wire.Shard, err error) {
	shunned := []wire.NodeID{""}
	if instance.Failures >= shunAfter && instance.LastFailure != nil {
		shunned = []wire.NodeID{instance.LastFailure.Node, ""}
	}
	lacksFiles := func(shard wire.Shard) bool {
		peer, _ := p.peers.Alive(shard.Member)
		return !peer.Reading.Shelf.Holds(wish.Card.Model)
	}
	for _, without := range shunned {
		// What may be a request's fault is not worth making all the others wait for a download.
		needsFiles := without != "" && p.outages[instance.ID].tried
		for minNodes := max(min(wish.MinNodes, len(p.log.State().Members)), 1); minNodes >= 1; minNodes-- {
			shards, err = p.place(instance.ID, wish, minNodes, without)
			if err == nil && (!needsFiles || !slices.ContainsFunc(shards, lacksFiles)) {
				return shards, nil
			}
		}
	}
	return nil, err
}

// place finds shards in the memory that is not promised to other instances. Without may be empty.
func (p *Planner) place(id wire.InstanceID, wish *wire.Wish, minNodes int, without wire.NodeID) ([]wire.Shard, error) {
	others := p.promised(id)
	var nodes []placement.Node
	for _, member := range p.log.State().Members {
		if peer, ok := p.peers.Alive(member); ok && peer.Reading.Profile.Backend != "" && !peer.Heartbeat.Leaving && peer.Node != without {
			nodes = append(nodes, candidate(peer, wish.Card, others))
		}
	}
	shards, err := placement.Place(wish.Card, wish.Options, nodes, minNodes)
	if err != nil || len(shards) == 1 {
		return shards, err
	}
	for rank := range shards {
		if err := p.choosePorts(&shards[rank], slices.Concat(others, shards[:rank])); err != nil {
			return nil, err
		}
	}
	return shards, nil
}

// promised returns the shards of all instances but one.
func (p *Planner) promised(except wire.InstanceID) (shards []wire.Shard) {
	for _, instance := range p.log.State().Instances {
		if instance.ID != except && instance.Assignment != nil {
			shards = append(shards, instance.Assignment.Shards...)
		}
	}
	return shards
}

// free counts promises instead of use, which treats a shard the same before, while and after it loads.
func free(peer *peers.Peer, promised []wire.Shard) int64 {
	bytes := peer.Heartbeat.Memory.Available + peer.Heartbeat.Memory.Held
	for _, shard := range promised {
		if shard.Node == peer.Node {
			bytes -= shard.Bytes
		}
	}
	return bytes
}

func candidate(peer *peers.Peer, card wire.Card, promised []wire.Shard) placement.Node {
	node := placement.Node{
		Member:  peer.Member,
		Name:    peer.Reading.Profile.Name,
		Backend: peer.Reading.Profile.Backend,
		Free:    free(peer, promised),
		Reaches: map[wire.NodeID]string{},
		RDMA:    peer.Reading.Profile.RDMA,
	}
	for _, link := range peer.Reading.Links {
		// MLX's ring speaks IPv4 only.
		if addr, err := netip.ParseAddrPort(link.Addr); err == nil && addr.Addr().Unmap().Is4() {
			node.Reaches[link.Peer] = addr.Addr().Unmap().String()
		}
	}
	for _, download := range peer.Reading.Downloads {
		if download.Model == card.Model {
			node.OnDisk = min(download.Done, card.Bytes)
		}
	}
	if peer.Reading.Shelf.Holds(card.Model) {
		node.OnDisk = card.Bytes
	}
	return node
}

// choosePorts gives a shard the next free pair of its node's ports. Nodes that share a machine share
// an address, so a port is taken per address and not per node.
func (p *Planner) choosePorts(shard *wire.Shard, taken []wire.Shard) error {
	peer, _ := p.peers.Alive(shard.Member)
	ports := peer.Reading.Profile.RunnerPorts
	pairs := (ports.Last - ports.First + 1) / 2
	for range pairs {
		p.nextPort++
		port := ports.First + 2*int(p.nextPort%uint64(pairs))
		clashes := func(other wire.Shard) bool {
			return other.IP == shard.IP && other.RingPort <= port+1 && port <= other.PlanPort
		}
		if !slices.ContainsFunc(taken, clashes) {
			shard.RingPort, shard.PlanPort = port, port+1
			return nil
		}
	}
	return fmt.Errorf("the runner ports %d-%d of node %s are all in use; give it a wider --runner-ports",
		ports.First, ports.Last, shard.Node.Short())
}

// assign starts a new generation.
func (p *Planner) assign(instance wire.Instance, wish *wire.Wish, shards []wire.Shard) {
	card, tensor := wish.Card, wish.Tensor && len(shards) > 1
	backends, layout := make([]wire.Backend, len(shards)), make([]string, len(shards))
	for rank, shard := range shards {
		peer, _ := p.peers.Alive(shard.Member)
		backends[rank] = peer.Reading.Profile.Backend
		layout[rank] = fmt.Sprintf("layers %d-%d on %s", shard.StartLayer, shard.EndLayer-1, shard.Node.Short())
		if tensor {
			layout[rank] = "a part of every layer on " + shard.Node.Short()
		}
	}
	state := p.log.State()
	instance.Waiting = ""
	instance.Assignment = &wire.Assignment{
		Instance:   instance.ID,
		Generation: wire.Generation{Session: state.Session, Index: state.Index + 1},
		Shards:     shards,
		Transfer:   placement.TransferType(card, backends),
		Tensor:     tensor,
	}
	p.log.Append(wire.Entry{Instance: &instance})
	p.out.Note(effect.NotePlacement, "%s is generation %s: %s", card.Model, instance.Assignment.Generation, strings.Join(layout, ", "))
}
