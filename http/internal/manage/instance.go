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

// shown returns the assignment to show for an instance. A parked one has none, but clients learn of
// failure only from a runner, so it is shown with one on the node where it last failed.
func shown(instance wire.Instance, card wire.Card) *wire.Assignment {
	if instance.Assignment != nil {
		return instance.Assignment
	}
	a := &wire.Assignment{Instance: instance.ID}
	if instance.Parked && instance.LastFailure != nil {
		a.Shards = []wire.Shard{{Member: wire.Member{Node: instance.LastFailure.Node}, EndLayer: card.Layers}}
	}
	return a
}

// runnerID is the same on every node, and new with each generation.
func runnerID(a *wire.Assignment, rank int) string {
	g := a.Generation
	return uuid.NewSHA1(uuid.Nil, fmt.Append(nil, a.Instance, g.Session.Master, g.Session.Spell, g.Index, rank)).String()
}

func taggedInstance(instance wire.Instance, card wire.Card) object {
	a := shown(instance, card)
	runnerToShard, nodeToRunner := object{}, object{}
	for rank, shard := range a.Shards {
		runnerToShard[runnerID(a, rank)] = taggedShard(card, a, rank)
		nodeToRunner[string(shard.Node)] = runnerID(a, rank)
	}
	tag, body := "MlxRingInstance", ringWiring(a)
	if a.RDMA() {
		tag, body = "MlxJacclInstance", jacclWiring(a)
	}
	body["instanceId"] = instance.ID
	body["shardAssignments"] = object{"modelId": card.Model, "runnerToShard": runnerToShard, "nodeToRunner": nodeToRunner}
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

func taggedShard(card wire.Card, a *wire.Assignment, rank int) object {
	tag, shard := "PipelineShardMetadata", a.Shards[rank]
	if a.Tensor {
		tag = "TensorShardMetadata"
	}
	return tagged(tag, object{
		"modelCard": modelCard(card), "deviceRank": rank, "worldSize": len(a.Shards),
		"startLayer": shard.StartLayer, "endLayer": shard.EndLayer, "nLayers": card.Layers,
		"immediateException": false, "shouldTimeout": nil,
	})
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
func instanceStatus(view core.View, instance wire.Instance) object {
	ranks := []object{}
	status := object{
		"state": view.Condition(instance.ID), "reason": jsonio.OrNull(instance.Waiting),
		"failures": instance.Failures, "generation": nil, "lastFailure": nil, "draftModel": nil,
	}
	if wish := view.State.Wish(instance.ID); wish != nil && wish.Draft != nil {
		status["draftModel"] = wish.Draft.Model
	}
	if a := instance.Assignment; a != nil {
		status["generation"] = a.Generation.String()
		for rank, shard := range a.Shards {
			report, _ := view.Report(a, rank)
			ranks = append(ranks, object{
				"nodeId": shard.Node, "runnerId": runnerID(a, rank),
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
