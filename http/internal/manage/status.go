package manage

import (
	"cmp"
	"syscall"

	"golang.org/x/sys/unix"

	"exo/core"
	"exo/core/wire"
	"exo/http/internal/jsonio"
)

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
		"onDemand": instance.OnDemand != nil, "expiresInSeconds": nil, "predictedTokensPerSecond": nil, "predictedTotalTokensPerSecond": nil,
	}
	if a := instance.Assignment; a != nil {
		status["predictedTokensPerSecond"], status["predictedTotalTokensPerSecond"] = speed(a.TokenTime), speed(a.BusyTokenTime)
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
