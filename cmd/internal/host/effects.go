package host

import (
	"context"
	"fmt"
	"log/slog"

	"exo/core/effect"
	"exo/core/input"
)

// perform starts an effect. It runs on the loop, so whatever can take time gets a goroutine.
func (h *Host) perform(e effect.Effect) {
	switch e := e.(type) {
	case effect.Send:
		h.mesh.Send(e)
	case effect.Dial:
		h.mesh.Dial(e)
	case effect.Disconnect:
		h.mesh.Disconnect(e)
	case effect.SetKeys:
		h.keys.Set(e.Keys)
		for _, key := range e.Keys {
			h.metrics.Used(key.Name, 0, 0, 0)
		}
	case effect.Store:
		h.tasks.Go(func() { h.emit(input.Stored{Err: text(h.eventLog.Write(e))}) })
	case effect.Fetch:
		h.fetch(e)
	case effect.Copy:
		h.copy(e)
	case effect.Preflight:
		h.tasks.Go(func() {
			flaw, err := h.engine.Preflight(h.background, e.Dir)
			if err != nil && h.background.Err() == nil {
				h.log.Warn("fetching a model without having tried whether it can start", "dir", e.Dir, "reason", err)
			}
			h.emit(input.Preflighted{Fetch: e.Fetch, Flaw: flaw})
		})
	case effect.EndFetch:
		h.endFetch(e.Fetch)
	case effect.Verify:
		h.tasks.Go(func() { h.verify(e) })
	case effect.Delete:
		h.tasks.Go(func() { h.deleteFiles(e.Model) })
	case effect.PrepareEngine:
		h.tasks.Go(func() {
			h.emit(input.EnginePrepared{Stack: e.Stack, Err: text(h.engine.PrepareFor(h.background, e.Stack))})
		})
	case effect.StartRunner:
		h.runners.StartRunner(e)
	case effect.StopRunner:
		h.runners.StopRunner(e)
	case effect.StartJob:
		h.runners.StartJob(e)
	case effect.StopJob:
		h.runners.StopJob(e)
	case effect.TakeBack:
		h.runners.TakeBack(e)
	case effect.Budget:
		h.runners.Budget(e)
	case effect.Gauge:
		h.tasks.Go(func() { h.emit(h.gauge()) })
	case effect.Probe:
		h.tasks.Go(func() { h.emit(h.mesh.Probe(h.background, e)) })
	case effect.StayAwake:
		h.stayAwake(e.On)
	case effect.Note:
		h.note(e)
	default:
		panic(fmt.Sprintf("host: no case for %T", e))
	}
}

var warnings = map[effect.NoteKind]bool{
	effect.NoteVerdict: true, effect.NoteUnreadable: true, effect.NoteDisk: true, effect.NoteOverslept: true, effect.NoteTransfer: true,
	effect.NoteTakenBack: true, effect.NoteDamage: true,
}

func (h *Host) note(note effect.Note) {
	h.metrics.Note(note)
	level := slog.LevelInfo
	if warnings[note.Kind] {
		level = slog.LevelWarn
	}
	var details []slog.Attr
	if note.Cause != "" {
		details = append(details, slog.String("cause", string(note.Cause)))
	}
	if note.Took != 0 {
		details = append(details, slog.Duration("after", note.Took))
	}
	h.log.LogAttrs(context.Background(), level, note.Text, details...)
}

// text is an error as the core takes it.
func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
