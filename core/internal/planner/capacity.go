package planner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"exo/core/cluster"
	"exo/core/internal/idle"
	"exo/core/internal/peers"
	"exo/core/internal/placement"
)

// errInUse marks a placement that will fit once other requests have ended.
var errInUse = errors.New("the memory that it needs is in use")

// A Capacity is the input to a placement: the members and what is reserved on them. The master and a
// preview each build one.
type Capacity struct {
	State   cluster.State
	Members []*peers.Peer
	Idle    idle.Periods
	// NextPort counts the port pairs handed out, so that a generation avoids its predecessor's.
	NextPort *uint64
	// Alongside counts the shards of the instance being placed as reserved, and Drained allows drained nodes.
	Alongside, Drained bool
	// Wary takes nodes with the same hardware to be equally fast, however their measurements differ.
	Wary bool
}

// A Request is what is to be placed.
type Request struct {
	// Instance is the one being placed. Its current shards count as free.
	Instance cluster.InstanceID
	Card     cluster.Card
	Options  cluster.Options
	MinNodes int
	// Including are nodes that have to take part. Layout, if set, leaves no choice at all.
	Including []cluster.NodeID
	Layout    []cluster.Pin
	// Fewest minimizes the number of nodes.
	Fewest bool
	// MeshAddrsOnly connects the ranks at the addresses that the mesh uses, which are known to work right
	// now.
	MeshAddrsOnly bool
}

// A Fit is an assignment without its instance and generation, and the idle instances to evict for it.
type Fit struct {
	Assignment cluster.Assignment
	Evicts     []cluster.InstanceID
}

// Fit places a request in unreserved memory. If that is too little, or a shard would spill from its GPU, it
// evicts idle on-demand instances, the least recently used first.
func (r Capacity) Fit(request Request) (Fit, error) {
	var evicts []cluster.InstanceID
	plan, err := r.place(request, nil)
	for _, period := range r.Idle {
		// It may have been unloaded or made permanent since Idle was computed.
		if instance, _ := r.State.Instance(period.Instance); (err != nil || r.spills(plan.Shards)) && instance.OnDemand != nil && instance.ID != request.Instance {
			evicts = append(evicts, instance.ID)
			plan, err = r.place(request, evicts)
		}
	}
	if err != nil {
		return Fit{}, r.blameDrain(request, evicts, r.explain(request, err))
	}
	shards := plan.Shards
	// Spare the instances whose memory the plan does not need.
	for i := range slices.Backward(evicts) {
		if fewer := slices.Concat(evicts[:i], evicts[i+1:]); r.holds(shards, r.reserved(request.Instance, fewer)) {
			evicts = fewer
		}
	}

	backends := make([]cluster.Backend, len(shards))
	for rank := range shards {
		backends[rank] = r.member(shards[rank].Node).Status.Profile.Backend
		if len(shards) > 1 {
			if err := r.choosePorts(&shards[rank], slices.Concat(r.reserved(request.Instance, evicts), shards[:rank])); err != nil {
				return Fit{}, err
			}
		}
	}
	return Fit{
		cluster.Assignment{
			Shards: shards, Transfer: placement.TransferType(request.Card, backends), Tensor: plan.Tensor,
			TokenTime: plan.TokenTime, BusyTokenTime: plan.BusyTokenTime,
		},
		evicts,
	}, nil
}

// explain names the on-demand instances that are in the way, if nothing else is.
func (r Capacity) explain(request Request, err error) error {
	var all []cluster.InstanceID
	var busy []string
	for _, instance := range r.State.Instances {
		if instance.OnDemand == nil || instance.Assignment == nil || instance.ID == request.Instance {
			continue
		}
		all = append(all, instance.ID)
		if _, isIdle := r.Idle.Since(instance.ID); !isIdle {
			busy = append(busy, string(instance.OnDemand.Spec.Card.Model))
		}
	}
	if len(busy) == 0 {
		return err
	}
	if _, err := r.place(request, all); err != nil {
		return err
	}
	return fmt.Errorf("%w, answering requests for %s", errInUse, strings.Join(busy, ", "))
}

// blameDrain names a drained node, if the request would fit with those.
func (r Capacity) blameDrain(request Request, gone []cluster.InstanceID, err error) error {
	isDrained := func(peer *peers.Peer) bool { return peer.Status.Drained }
	if r.Drained || errors.Is(err, errInUse) || !slices.ContainsFunc(r.Members, isDrained) {
		return err
	}
	r.Drained = true
	plan, evenSo := r.place(request, gone)
	if evenSo != nil && !slices.ContainsFunc(r.Members, func(peer *peers.Peer) bool { return !isDrained(peer) }) {
		return evenSo // That no node can run it would mislead.
	}
	for _, shard := range plan.Shards {
		if peer := r.member(shard.Node); isDrained(peer) {
			return fmt.Errorf(`%w; it would fit with %s, which is drained or on its battery: "exo drain --undo %s" lends it again`,
				err, cmp.Or(peer.Status.Profile.Name, "a node"), peer.Node.Short())
		}
	}
	return err
}

// place finds shards as if some instances were gone.
func (r Capacity) place(request Request, gone []cluster.InstanceID) (placement.Plan, error) {
	reserved := r.reserved(request.Instance, gone)
	conflicts := r.conflicts(request, gone)
	var nodes []placement.Node
	for _, peer := range r.Members {
		if peer.Status.Profile.Runs(request.Card.Format) && !peer.Heartbeat.Leaving && (r.Drained || !peer.Status.Drained) && !slices.Contains(conflicts, peer.Node) {
			nodes = append(nodes, r.candidate(peer, request, reserved))
		}
	}
	plan, err := placeOn(nodes, request)
	if err != nil && len(conflicts) > 0 {
		err = fmt.Errorf("node %s runs other weights under the same id, and has one folder for both; without it, %w", conflicts[0].Short(), err)
	}
	return plan, err
}

// conflicts returns the nodes on which another instance reads other weights of the needed models.
func (r Capacity) conflicts(request Request, gone []cluster.InstanceID) (nodes []cluster.NodeID) {
	needed := []*cluster.Card{&request.Card, request.Options.Draft, request.Card.Tower}
	clashes := func(card *cluster.Card) bool {
		return card != nil && slices.ContainsFunc(needed, func(other *cluster.Card) bool { return other != nil && card.Conflicts(*other) })
	}
	for instance, spec := range r.State.Specs() {
		if instance.Assignment == nil || instance.ID == request.Instance || slices.Contains(gone, instance.ID) {
			continue
		}
		for _, shard := range r.State.Reserved(instance) {
			if clashes(&spec.Card) || (shard.StartLayer == 0 && (clashes(spec.Draft) || clashes(spec.Card.Tower))) {
				nodes = append(nodes, shard.Node)
			}
		}
	}
	return nodes
}

func placeOn(nodes []placement.Node, request Request) (placement.Plan, error) {
	query := placement.Request{
		Card: request.Card, Options: request.Options, Reserves: placement.UsualReserves(request.Card, request.Options.Context),
		MinNodes: request.MinNodes, Fewest: request.Fewest,
	}
	if len(request.Layout) > 0 {
		return placement.Follow(query, nodes, request.Layout)
	}
	for _, id := range request.Including {
		i := slices.IndexFunc(nodes, func(node placement.Node) bool { return node.Node == id })
		if i < 0 {
			return placement.Plan{}, placement.NoSuchWorker(id)
		}
		nodes[i].Required = true
	}
	return placement.Place(query, nodes)
}

// only returns the capacity of some of the members.
func (r Capacity) only(keep func(*peers.Peer) bool) Capacity {
	r.Members = slices.DeleteFunc(slices.Clone(r.Members), func(peer *peers.Peer) bool { return !keep(peer) })
	return r
}

func (r Capacity) member(id cluster.NodeID) *peers.Peer {
	return r.Members[slices.IndexFunc(r.Members, func(peer *peers.Peer) bool { return peer.Node == id })]
}

func (r Capacity) holds(shards, reserved []cluster.Shard) bool {
	return !slices.ContainsFunc(shards, func(shard cluster.Shard) bool {
		bytes, onGPU := unreserved(r.member(shard.Node), shard.Format, reserved)
		return bytes < shard.Bytes || onGPU < shard.GPUBytes
	})
}

// spills reports whether some GGUF shard is not wholly on the GPUs that its node has.
func (r Capacity) spills(shards []cluster.Shard) bool {
	return slices.ContainsFunc(shards, func(shard cluster.Shard) bool {
		return shard.Format == cluster.GGUF && shard.GPUBytes < shard.Bytes && len(r.member(shard.Node).Status.Profile.Llama.GPUs) > 0
	})
}

// reserved returns the shards of all instances other than except and gone.
func (r Capacity) reserved(except cluster.InstanceID, gone []cluster.InstanceID) (shards []cluster.Shard) {
	for _, instance := range r.State.Instances {
		if (r.Alongside || instance.ID != except) && !slices.Contains(gone, instance.ID) {
			shards = append(shards, r.State.Reserved(instance)...)
		}
	}
	return shards
}

// unreserved is [cluster.Memory.Unreserved] for a peer.
func unreserved(peer *peers.Peer, format cluster.Format, reserved []cluster.Shard) (bytes, onGPU int64) {
	var promised cluster.Reservations
	for i := range reserved {
		if reserved[i].Node == peer.Node {
			promised.Add(&reserved[i], 0)
		}
	}
	return peer.Heartbeat.Memory.Unreserved(peer.Status.Profile.Llama, format, promised)
}

// fits reports whether a peer could take a shard, on whichever device.
func fits(shard cluster.Shard, peer *peers.Peer, reserved []cluster.Shard) bool {
	bytes, _ := unreserved(peer, shard.Format, reserved)
	return peer.Status.Profile.Runs(shard.Format) && bytes >= shard.Bytes
}

func (r Capacity) candidate(peer *peers.Peer, request Request, reserved []cluster.Shard) placement.Node {
	bytes, onGPU := unreserved(peer, request.Card.Format, reserved)
	node := placement.Node{
		Member:      peer.Member,
		Name:        cluster.NodeName(peer.Node, peer.Status.Profile.Name, r.State.Access.Nodes),
		Backend:     peer.Status.Profile.Backend,
		Free:        bytes,
		Bandwidth:   r.bandwidth(peer),
		OnDisk:      min(peer.Status.BytesOf(request.Card.Model), request.Card.Bytes),
		Reaches:     r.paths(peer, request.MeshAddrsOnly),
		RDMA:        peer.Status.Profile.RDMA,
		ImageModels: peer.Status.Profile.Has(cluster.ImageGenerationFeature),
	}
	if request.Card.Format == cluster.GGUF {
		node.Bandwidth, node.Offload = r.ramBandwidth(peer), r.offload(peer, onGPU)
	}
	return node
}
