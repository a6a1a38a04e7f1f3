package manage

import (
	"cmp"
	"fmt"
	"syscall"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"exo/core"
	"exo/core/wire"
	"exo/http/internal/jsonio"
)

// The variants of an instance and of a shard.
const (
	ringTag     = "MlxRingInstance"
	jacclTag    = "MlxJacclInstance"
	pipelineTag = "PipelineShardMetadata"
	tensorTag   = "TensorShardMetadata"
	cfgTag      = "CfgShardMetadata"
)

// A layout is an instance as clients see it: runners, each with a shard.
type layout struct {
	wire.Assignment
	card wire.Card
	// names are those that the caller gave the runners, if any.
	names []string
}

// layoutOf shows an instance as it runs now. A parked one does not, but clients learn of failure
// only from a runner, so it is shown with one on the node where it last failed.
func layoutOf(instance wire.Instance, card wire.Card, names []string) layout {
	l := layout{card: card, names: names}
	if instance.Assignment != nil {
		l.Assignment = *instance.Assignment
	} else if instance.Parked && instance.LastFailure != nil {
		l.Shards = []wire.Shard{{Member: wire.Member{Node: instance.LastFailure.Node}, EndLayer: card.Layers}}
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
	return uuid.NewSHA1(uuid.Nil, fmt.Append(nil, l.Instance, g.Session.Master, g.Session.Spell, g.Index, rank)).String()
}

func (l layout) tagged(label labeller) object {
	runnerToShard, nodeToRunner := object{}, object{}
	for rank, shard := range l.Shards {
		runnerToShard[l.runnerID(rank)] = taggedShard(label, l.card, &l.Assignment, rank)
		nodeToRunner[string(shard.Node)] = l.runnerID(rank)
	}
	tag, body := ringTag, ringWiring(&l.Assignment)
	if l.RDMA() {
		tag, body = jacclTag, jacclWiring(&l.Assignment)
	}
	body["instanceId"] = l.Instance
	body["shardAssignments"] = object{"modelId": l.card.Model, "runnerToShard": runnerToShard, "nodeToRunner": nodeToRunner}
	return tagged(tag, body)
}

func ringWiring(a *wire.Assignment) object {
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

func jacclWiring(a *wire.Assignment) object {
	devices, coordinators := make([][]any, len(a.Shards)), object{}
	for rank, shard := range a.Shards {
		for _, device := range shard.Devices {
			devices[rank] = append(devices[rank], jsonio.OrNull(device))
		}
		coordinators[string(shard.Node)] = fmt.Sprintf("%s:%d", shard.Coordinator, a.Shards[0].RingPort)
	}
	return object{"jacclDevices": devices, "jacclCoordinators": coordinators}
}

func taggedShard(label labeller, card wire.Card, a *wire.Assignment, rank int) object {
	tag, shard := pipelineTag, a.Shards[rank]
	if a.Tensor {
		tag = tensorTag
	}
	fields := object{
		"modelCard": label(card), "deviceRank": rank, "worldSize": len(a.Shards),
		"startLayer": shard.StartLayer, "endLayer": shard.EndLayer, "nLayers": card.Layers,
		"immediateException": false, "shouldTimeout": nil,
	}
	if stages := len(a.Shards) / 2; card.UsesCFG && a.Branched() {
		tag, fields["cfgRank"], fields["cfgWorldSize"] = cfgTag, rank/stages, 2
		fields["pipelineRank"], fields["pipelineWorldSize"] = min(rank, len(a.Shards)-1-rank), stages
	}
	return tagged(tag, fields)
}

func runnerStatus(report wire.RunnerReport, shard wire.Shard, busy bool) object {
	switch phase := report.Phase; {
	case report.Failure != nil:
		return tagged("RunnerFailed", runnerFailure(report.Failure))
	case phase.Ready() && busy:
		return tagged("RunnerRunning", object{})
	case phase.Ready():
		return tagged("RunnerReady", object{"prefillServerPort": nil})
	case phase == wire.WarmingUp:
		return tagged("RunnerWarmingUp", object{})
	case phase == wire.Loading:
		return tagged("RunnerLoading", object{"layersLoaded": report.LayersLoaded, "totalLayers": shard.EndLayer - shard.StartLayer})
	case phase == wire.Connecting:
		return tagged("RunnerConnecting", object{})
	default:
		return tagged("RunnerIdle", object{})
	}
}

var diagnosticTags = map[wire.DiagnosticKind]string{
	wire.RingSocketError: "RunnerRingSocketReceivingError",
	wire.RingAborted:     "RunnerRingTransportError",
	wire.MetalTimeout:    "RunnerMetalGpuTimeout",
}

func runnerFailure(f *wire.Failure) object {
	const evidenceLines = 4
	evidence := append([]string{}, f.Evidence[max(len(f.Evidence)-evidenceLines, 0):]...)
	diagnostics := []object{}
	for _, d := range f.Diagnostics {
		body := object{"message": d.Line, "evidence": evidence}
		if d.Kind == wire.RingSocketError {
			errno := syscall.Errno(d.Errno)
			body["errorNumber"], body["errorName"], body["errorDescription"] = d.Errno, unix.ErrnoName(errno), errno.Error()
		}
		if tag, known := diagnosticTags[d.Kind]; known {
			diagnostics = append(diagnostics, tagged(tag, body))
		}
	}
	return object{"errorMessage": f.String(), "diagnostics": diagnostics}
}

// instanceStatus says what Python exo's shapes have no place for.
func instanceStatus(view core.View, instance wire.Instance, wish *wire.Wish) object {
	ranks := []object{}
	status := object{
		"state": view.Condition(instance.ID), "reason": jsonio.OrNull(instance.Waiting),
		"failures": instance.Failures, "generation": nil, "lastFailure": nil, "draftModel": nil,
		"onDemand": instance.OnDemand != nil, "expiresInSeconds": nil, "predictedTokensPerSecond": predictedSpeed(instance.Assignment),
	}
	if left, expires := view.TimeLeft(instance); expires {
		status["expiresInSeconds"] = int64(left.Seconds())
	}
	if wish.Draft != nil {
		status["draftModel"] = wish.Draft.Model
	}
	if a := instance.Assignment; a != nil {
		status["generation"] = a.Generation.String()
		for rank, shard := range a.Shards {
			report, _ := view.Report(a, rank)
			ranks = append(ranks, object{
				"nodeId": shard.Node, "runnerId": layoutOf(instance, wish.Card, wish.Runners).runnerID(rank),
				"phase": cmp.Or(report.Phase, wire.Preparing), "progress": report.Progress,
			})
		}
	}
	if f := instance.LastFailure; f != nil {
		failure := runnerFailure(f)
		failure["cause"], failure["nodeId"] = f.Cause, f.Node
		status["lastFailure"] = failure
	}
	status["ranks"] = ranks
	return status
}
