package manage

import (
	"cmp"
	"fmt"

	"github.com/google/uuid"

	"exo/core/cluster"
	"exo/http/internal/jsonio"
)

// The tags of Python exo's instance and shard variants.
const (
	ringTag     = "MlxRingInstance"
	jacclTag    = "MlxJacclInstance"
	pipelineTag = "PipelineShardMetadata"
	tensorTag   = "TensorShardMetadata"
	cfgTag      = "CfgShardMetadata"
)

// A layout is an instance in Python exo's terms: runners, each with a shard.
type layout struct {
	cluster.Assignment
	card cluster.Card
	// names are the runner ids that the caller chose, if any.
	names []string
}

// layoutOf returns an instance's current layout. Clients see failures only on runners, so a parked instance
// gets one runner, on the node where it last failed.
func layoutOf(instance cluster.Instance, card cluster.Card, names []string) layout {
	l := layout{card: card, names: names}
	if instance.Assignment != nil {
		l.Assignment = *instance.Assignment
	} else if instance.Parked && instance.LastFailure != nil {
		l.Shards = []cluster.Shard{{Member: cluster.Member{Node: instance.LastFailure.Node}, EndLayer: card.Layers}}
	}
	l.Instance = instance.ID
	return l
}

// runnerID is the same on every node. Unless the caller chose it, it is new with each generation.
func (l layout) runnerID(rank int) string {
	if rank < len(l.names) {
		return l.names[rank]
	}
	g := l.Generation
	return uuid.NewSHA1(uuid.Nil, fmt.Append(nil, l.Instance, g.Session.Master, g.Session.Term, g.Index, rank)).String()
}

func (l layout) tagged(encodeCard cardEncoder) object {
	runnerToShard, nodeToRunner := object{}, object{}
	for rank, shard := range l.Shards {
		runnerToShard[l.runnerID(rank)] = taggedShard(encodeCard, l.card, &l.Assignment, rank)
		nodeToRunner[string(shard.Node)] = l.runnerID(rank)
	}
	tag, body := ringTag, ringAddresses(&l.Assignment)
	if l.RDMA() {
		tag, body = jacclTag, jacclAddresses(&l.Assignment)
	}
	body["instanceId"] = l.Instance
	body["shardAssignments"] = object{"modelId": l.card.Model, "runnerToShard": runnerToShard, "nodeToRunner": nodeToRunner}
	return tagged(tag, body)
}

func ringAddresses(a *cluster.Assignment) object {
	hosts, hostsByNode, port := []object{}, object{}, 0
	for _, shard := range a.Shards {
		hosts = append(hosts, object{"ip": cmp.Or(shard.IP, "0.0.0.0"), "port": shard.RingPort})
		port = cmp.Or(port, shard.RingPort)
	}
	for _, shard := range a.Shards {
		hostsByNode[string(shard.Node)] = hosts
	}
	return object{"hostsByNode": hostsByNode, "ephemeralPort": port}
}

func jacclAddresses(a *cluster.Assignment) object {
	devices, coordinators := make([][]any, len(a.Shards)), object{}
	for rank, shard := range a.Shards {
		for _, device := range shard.Devices {
			devices[rank] = append(devices[rank], jsonio.OrNull(device))
		}
		coordinators[string(shard.Node)] = fmt.Sprintf("%s:%d", shard.Coordinator, a.Shards[0].RingPort)
	}
	return object{"jacclDevices": devices, "jacclCoordinators": coordinators}
}

func taggedShard(encodeCard cardEncoder, card cluster.Card, a *cluster.Assignment, rank int) object {
	tag, shard := pipelineTag, a.Shards[rank]
	if a.Tensor {
		tag = tensorTag
	}
	fields := object{
		"modelCard": encodeCard(card), "deviceRank": rank, "worldSize": len(a.Shards),
		"startLayer": shard.StartLayer, "endLayer": shard.EndLayer, "nLayers": card.Layers,
		"immediateException": false, "shouldTimeout": nil,
	}
	if stages := len(a.Shards) / 2; card.UsesCFG && a.Branched() {
		tag, fields["cfgRank"], fields["cfgWorldSize"] = cfgTag, rank/stages, 2
		fields["pipelineRank"], fields["pipelineWorldSize"] = min(rank, len(a.Shards)-1-rank), stages
	}
	return tagged(tag, fields)
}
