package node

import (
	"context"
	"fmt"
	"log/slog"

	"exo/core/effect"
	"exo/core/input"
)

// perform starts an effect. It runs on the loop, so whatever can take time gets a goroutine.
func (n *Node) perform(e effect.Effect) {
	switch e := e.(type) {
	case effect.Send:
		n.send(e)
	case effect.Dial:
		n.mesh.Dial(e)
	case effect.Ping:
		n.mesh.Ping(e)
	case effect.Route:
		n.runners.Route(e)
	case effect.Disconnect:
		n.mesh.Disconnect(e)
	case effect.SetKeys:
		n.keys.Set(e.Keys)
		for _, key := range e.Keys {
			n.metrics.Used(key.Name, 0, 0, 0)
		}
	case effect.Store:
		n.tasks.Go(func() { n.emit(input.Stored{Err: errorText(n.eventLog.Write(e))}) })
	case effect.Fetch:
		n.fetch(e)
	case effect.Copy:
		n.copy(e)
	case effect.Preflight:
		n.tasks.Go(func() {
			problem, err := n.engine.Preflight(n.background, e.Dir)
			if err != nil && n.background.Err() == nil {
				n.log.Warn("fetching a model without having tried whether it can start", "dir", e.Dir, "reason", err)
			}
			n.emit(input.Preflighted{Fetch: e.Fetch, Problem: problem})
		})
	case effect.EndFetch:
		n.endFetch(e.Fetch)
	case effect.Verify:
		n.tasks.Go(func() { n.verify(e) })
	case effect.Delete:
		n.tasks.Go(func() { n.deleteFiles(e.Model) })
	case effect.PrepareEngine:
		n.tasks.Go(func() {
			n.emit(input.EnginePrepared{Environment: e.Environment, Err: errorText(n.prepareEngine(n.background, e.Environment))})
		})
	case effect.StartRunner:
		n.runners.StartRunner(e)
	case effect.StopRunner:
		n.runners.StopRunner(e)
	case effect.DetachRunner:
		n.runners.DetachRunner(e)
	case effect.RestartRunner:
		n.runners.RestartRunner(e)
	case effect.Migrate:
		n.runners.Migrate(e)
	case effect.StartJob:
		n.runners.StartJob(e)
	case effect.StopJob:
		n.runners.StopJob(e)
	case effect.PrefillLocally:
		n.runners.PrefillLocally(e)
	case effect.Budget:
		n.runners.Budget(e)
	case effect.MeasureBandwidth:
		n.tasks.Go(func() { n.emit(n.measureBandwidth()) })
	case effect.Probe:
		n.tasks.Go(func() { n.emit(n.mesh.Probe(n.background, e)) })
	case effect.Inspect:
		n.tasks.Go(func() { n.emit(input.Inspected{Query: e.Query.ID, Result: n.inspect(e.Query)}) })
	case effect.StayAwake:
		n.keeper.Set(e.On)
	case effect.Event:
		n.event(e)
	default:
		panic(fmt.Sprintf("node: no case for %T", e))
	}
}

var warnings = map[effect.EventKind]bool{
	effect.EventRunnerFailed: true, effect.EventUnreadable: true, effect.EventDisk: true, effect.EventPaused: true, effect.EventTransfer: true,
	effect.EventPrefillFallback: true, effect.EventDamage: true,
}

func (n *Node) event(event effect.Event) {
	n.metrics.Event(event)
	level := slog.LevelInfo
	if warnings[event.Kind] {
		level = slog.LevelWarn
	}
	var details []slog.Attr
	if event.Cause != "" {
		details = append(details, slog.String("cause", string(event.Cause)))
	}
	if event.Took != 0 {
		details = append(details, slog.Duration("after", event.Took))
	}
	n.log.LogAttrs(context.Background(), level, event.Text, details...)
}

// errorText converts an error for the core, whose inputs carry errors as strings.
func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
