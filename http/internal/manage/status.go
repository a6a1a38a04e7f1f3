package manage

import (
	"cmp"
	"syscall"

	"golang.org/x/sys/unix"

	"exo/core"
	"exo/core/cluster"
	"exo/http/internal/jsonio"
)

func runnerStatus(report cluster.RunnerReport, shard cluster.Shard, busy bool) object {
	switch phase := report.Phase; {
	case report.Failure != nil:
		return tagged("RunnerFailed", runnerFailure(report.Failure))
	case phase.Ready() && busy:
		return tagged("RunnerRunning", object{})
	case phase.Ready():
		return tagged("RunnerReady", object{"prefillServerPort": nil})
	case phase == cluster.WarmingUp:
		return tagged("RunnerWarmingUp", object{})
	case phase == cluster.Loading:
		return tagged("RunnerLoading", object{"layersLoaded": report.LayersLoaded, "totalLayers": shard.EndLayer - shard.StartLayer})
	case phase == cluster.Connecting:
		return tagged("RunnerConnecting", object{})
	default:
		return tagged("RunnerIdle", object{})
	}
}

var diagnosticTags = map[cluster.DiagnosticKind]string{
	cluster.RingSocketError: "RunnerRingSocketReceivingError",
	cluster.RingAborted:     "RunnerRingTransportError",
	cluster.MetalTimeout:    "RunnerMetalGpuTimeout",
}

func runnerFailure(f *cluster.Failure) object {
	const evidenceLines = 4
	evidence := append([]string{}, f.Evidence[max(len(f.Evidence)-evidenceLines, 0):]...)
	diagnostics := []object{}
	for _, d := range f.Diagnostics {
		body := object{"message": d.Line, "evidence": evidence}
		if d.Kind == cluster.RingSocketError {
			errno := syscall.Errno(d.Errno)
			body["errorNumber"], body["errorName"], body["errorDescription"] = d.Errno, unix.ErrnoName(errno), errno.Error()
		}
		if tag, known := diagnosticTags[d.Kind]; known {
			diagnostics = append(diagnostics, tagged(tag, body))
		}
	}
	return object{"errorMessage": f.String(), "diagnostics": diagnostics}
}

// instanceStatus has the details that Python exo's shapes lack.
func instanceStatus(view core.View, instance cluster.Instance, spec *cluster.InstanceSpec) object {
	ranks := []object{}
	status := object{
		"state": view.Condition(instance.ID), "reason": jsonio.OrNull(instance.Message),
		"failures": instance.Failures, "generation": nil, "lastFailure": nil, "draftModel": nil, "kvBits": spec.CacheBits(),
		"onDemand": instance.OnDemand != nil, "expiresInSeconds": nil, "predictedTokensPerSecond": nil, "predictedTotalTokensPerSecond": nil,
	}
	if left, expires := view.TimeLeft(instance); expires {
		status["expiresInSeconds"] = int64(left.Seconds())
	}
	if spec.Draft != nil {
		status["draftModel"] = spec.Draft.Model
	}
	if a := instance.Assignment; a != nil {
		status["generation"] = a.Generation.String()
		status["predictedTokensPerSecond"], status["predictedTotalTokensPerSecond"] = speed(a.TokenTime), speed(a.BusyTokenTime)
		for rank, shard := range a.Shards {
			report, _ := view.Report(a, rank)
			ranks = append(ranks, object{
				"nodeId": shard.Node, "runnerId": layoutOf(instance, spec.Card, spec.Runners).runnerID(rank),
				"phase": cmp.Or(report.Phase, cluster.Preparing), "progress": report.Progress,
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
