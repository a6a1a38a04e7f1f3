package planner

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"exo/core/internal/idle"
	"exo/core/internal/peers"
	"exo/core/internal/placement"
	"exo/core/wire"
)

// errInUse is wrapped by the refusal of what will fit once other requests have ended.
var errInUse = errors.New("the memory that it needs is in use")

// A Room is all that a placement goes by. The master and a preview each make one.
type Room struct {
	State   wire.State
	Members []*peers.Peer
	Idle    idle.Spells
	// NextPort counts the port pairs handed out, so that a generation avoids its predecessor's.
	NextPort *uint64
}

// A Need is what is to be placed.
type Need struct {
	// Instance, if it has shards, gives them up.
	Instance wire.InstanceID
	Card     wire.Card
	Options  wire.Options
	MinNodes int
	// Including are nodes that have to take part. Layout, if set, leaves no choice at all.
	Including []wire.NodeID
	Layout    []wire.Pin
	// Fewest takes no more nodes than it must.
	Fewest bool
	// Cautious joins the ranks at the addresses that the mesh uses, which are known to work this instant.
	Cautious bool
}

// A Fit is an assignment that lacks only its name, and the idle instances that have to make way.
type Fit struct {
	Assignment wire.Assignment
	Evicts     []wire.InstanceID
}

// Fit finds shards in the memory that is not promised to other instances. If that is too little,
// it takes from idle on-demand instances, the least recently used first.
func (r Room) Fit(need Need) (Fit, error) {
	var evicts []wire.InstanceID
	plan, err := r.place(need, nil)
	for _, spell := range r.Idle {
		// It may have been unloaded since the spells were taken, or have become a user's.
		if instance, _ := r.State.Instance(spell.Instance); err != nil && instance.OnDemand != nil {
			evicts = append(evicts, instance.ID)
			plan, err = r.place(need, evicts)
		}
	}
	if err != nil {
		return Fit{}, r.explain(need, err)
	}
	shards := plan.Shards
	// Those that were on other nodes, or too small to matter, can stay after all.
	for i := range slices.Backward(evicts) {
		if fewer := slices.Concat(evicts[:i], evicts[i+1:]); r.holds(shards, r.promised(need.Instance, fewer)) {
			evicts = fewer
		}
	}

	backends := make([]wire.Backend, len(shards))
	for rank := range shards {
		backends[rank] = r.member(shards[rank].Node).Reading.Profile.Backend
		if len(shards) > 1 {
			if err := r.choosePorts(&shards[rank], slices.Concat(r.promised(need.Instance, evicts), shards[:rank])); err != nil {
				return Fit{}, err
			}
		}
	}
	return Fit{
		wire.Assignment{
			Shards: shards, Transfer: placement.TransferType(need.Card, backends), Tensor: plan.Tensor,
			TokenTime: plan.TokenTime, BusyTokenTime: plan.BusyTokenTime,
		},
		evicts,
	}, nil
}

// explain names the on-demand instances that are in the way, if nothing else is.
func (r Room) explain(need Need, err error) error {
	var all []wire.InstanceID
	var busy []string
	for _, instance := range r.State.Instances {
		if instance.OnDemand == nil || instance.Assignment == nil || instance.ID == need.Instance {
			continue
		}
		all = append(all, instance.ID)
		if _, isIdle := r.Idle.Since(instance.ID); !isIdle {
			busy = append(busy, string(instance.OnDemand.Wish.Card.Model))
		}
	}
	if len(busy) == 0 {
		return err
	}
	if _, err := r.place(need, all); err != nil {
		return err
	}
	return fmt.Errorf("%w, answering requests for %s", errInUse, strings.Join(busy, ", "))
}

// place finds shards as if some instances were gone.
func (r Room) place(need Need, gone []wire.InstanceID) (placement.Plan, error) {
	promised := r.promised(need.Instance, gone)
	rivals := r.rivals(need, gone)
	var nodes []placement.Node
	for _, peer := range r.Members {
		if peer.Reading.Profile.Backend != "" && !peer.Heartbeat.Leaving && !slices.Contains(rivals, peer.Node) {
			nodes = append(nodes, r.candidate(peer, need, promised))
		}
	}
	plan, err := placeOn(nodes, need)
	if err != nil && len(rivals) > 0 {
		err = fmt.Errorf("node %s runs other weights under the same id, and has one folder for both; without it, %w", rivals[0].Short(), err)
	}
	return plan, err
}

// rivals returns the nodes on which another instance reads other weights of the needed models.
func (r Room) rivals(need Need, gone []wire.InstanceID) (nodes []wire.NodeID) {
	needed := []*wire.Card{&need.Card, need.Options.Draft, need.Card.Tower}
	clashes := func(card *wire.Card) bool {
		return card != nil && slices.ContainsFunc(needed, func(other *wire.Card) bool { return other != nil && card.Clashes(*other) })
	}
	for instance, wish := range r.State.Wishes() {
		if instance.Assignment == nil || instance.ID == need.Instance || slices.Contains(gone, instance.ID) {
			continue
		}
		for rank, shard := range instance.Assignment.Shards {
			if clashes(&wish.Card) || (rank == 0 && (clashes(wish.Draft) || clashes(wish.Card.Tower))) {
				nodes = append(nodes, shard.Node)
			}
		}
	}
	return nodes
}

func placeOn(nodes []placement.Node, need Need) (placement.Plan, error) {
	request := placement.Request{
		Card: need.Card, Options: need.Options, Reserves: placement.UsualReserves(need.Card, need.Options.Context),
		MinNodes: need.MinNodes, Fewest: need.Fewest,
	}
	if len(need.Layout) > 0 {
		return placement.Follow(request, nodes, need.Layout)
	}
	for _, id := range need.Including {
		i := slices.IndexFunc(nodes, func(node placement.Node) bool { return node.Node == id })
		if i < 0 {
			return placement.Plan{}, placement.NoSuchWorker(id)
		}
		nodes[i].Required = true
	}
	return placement.Place(request, nodes)
}

// only returns the room on some of the members.
func (r Room) only(keep func(*peers.Peer) bool) Room {
	r.Members = slices.DeleteFunc(slices.Clone(r.Members), func(peer *peers.Peer) bool { return !keep(peer) })
	return r
}

func (r Room) member(id wire.NodeID) *peers.Peer {
	return r.Members[slices.IndexFunc(r.Members, func(peer *peers.Peer) bool { return peer.Node == id })]
}

func (r Room) holds(shards, promised []wire.Shard) bool {
	return !slices.ContainsFunc(shards, func(shard wire.Shard) bool { return free(r.member(shard.Node), promised) < shard.Bytes })
}

// promised returns the shards of all instances but one, and but those that are gone.
func (r Room) promised(except wire.InstanceID, gone []wire.InstanceID) (shards []wire.Shard) {
	for _, instance := range r.State.Instances {
		if instance.Assignment != nil && instance.ID != except && !slices.Contains(gone, instance.ID) {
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

func (r Room) candidate(peer *peers.Peer, need Need, promised []wire.Shard) placement.Node {
	node := placement.Node{
		Member:    peer.Member,
		Name:      peer.Reading.Profile.Name,
		Backend:   peer.Reading.Profile.Backend,
		Free:      free(peer, promised),
		Bandwidth: r.bandwidth(peer),
		OnDisk:    min(peer.Reading.BytesOf(need.Card.Model), need.Card.Bytes),
		Reaches:   map[wire.NodeID]wire.Path{},
		RDMA:      peer.Reading.Profile.RDMA,
		Draws:     peer.Reading.Profile.Has(wire.DrawsImages),
	}
	for _, link := range peer.Reading.Links {
		// MLX's ring speaks IPv4 only.
		if addr, err := netip.ParseAddrPort(link.Addr); err == nil && addr.Addr().Unmap().Is4() {
			node.Reaches[link.Peer] = wire.Path{IP: addr.Addr().Unmap().String()}
		}
		if usual := node.Reaches[link.Peer].IP; link.Fastest != nil && (!need.Cautious || usual == "" || usual == link.Fastest.IP) {
			node.Reaches[link.Peer] = *link.Fastest
		}
	}
	return node
}
