package worker

import (
	"slices"

	"exo/core/effect"
	"exo/core/input"
	"exo/core/internal/outbox"
	"exo/core/wire"
)

// A model is one that a rank needs. Its dir is empty until it has been fetched.
type model struct {
	card wire.Card
	dir  string
}

// A fetch serves every rank and pull that needs its model, so a new generation does not restart a download.
type fetch struct {
	id       effect.FetchID
	model    wire.ModelID
	download *wire.Download // nil unless something had to be downloaded
}

// supplies are what a runner needs before it can start: its models' files and the engine.
type supplies struct {
	fetches         []*fetch
	lastFetch       effect.FetchID
	preparingEngine bool
	engineReady     bool
}

// supply asks for whatever r still lacks, and reports whether that is nothing.
func (w *Worker) supply(r *rank) bool {
	if !w.engineReady && !w.preparingEngine {
		w.preparingEngine = true
		w.out.Emit(effect.PrepareEngine{})
	}
	supplied := w.engineReady
	for _, m := range r.models {
		supplied = supplied && m.dir != ""
		if m.dir == "" {
			w.fetch(m.card)
		}
	}
	return supplied
}

// fetch starts fetching a model, unless that is under way.
func (w *Worker) fetch(card wire.Card) {
	if !slices.ContainsFunc(w.fetches, func(f *fetch) bool { return f.model == card.Model }) {
		w.lastFetch++
		w.fetches = append(w.fetches, &fetch{id: w.lastFetch, model: card.Model})
		w.out.Emit(effect.Fetch{Fetch: w.lastFetch, Card: card})
	}
}

func (m model) awaits(f *fetch) bool { return m.dir == "" && m.card.Model == f.model }

func (r *rank) awaits(f *fetch) bool {
	return r.Phase == wire.Preparing && slices.ContainsFunc(r.models, func(m model) bool { return m.awaits(f) })
}

func (w *Worker) cancelUnwantedFetches() {
	w.fetches = slices.DeleteFunc(w.fetches, func(f *fetch) bool {
		unwanted := !slices.ContainsFunc(w.ranks, func(r *rank) bool { return r.awaits(f) }) && !slices.ContainsFunc(w.pulls, f.serves)
		if unwanted {
			w.out.Emit(effect.CancelFetch{Fetch: f.id})
			w.out.Announce(outbox.WithNextBeat)
		}
		return unwanted
	})
}

func (w *Worker) fetchIndex(id effect.FetchID) int {
	return slices.IndexFunc(w.fetches, func(f *fetch) bool { return f.id == id })
}

// Downloading takes in a fetch's progress.
func (w *Worker) Downloading(in input.Downloading) {
	if i := w.fetchIndex(in.Fetch); i >= 0 {
		w.fetches[i].download = &in.Download
		w.out.Announce(outbox.WithNextBeat)
	}
}

// Fetched takes in the end of a fetch.
func (w *Worker) Fetched(in input.Fetched) {
	i := w.fetchIndex(in.Fetch)
	if i < 0 {
		return
	}
	for _, r := range w.ranks {
		switch {
		case !r.awaits(w.fetches[i]):
		case in.Err != "":
			w.fail(r, &wire.Failure{Cause: wire.CauseSetup, Detail: in.Err})
		default:
			for j, m := range r.models {
				if m.awaits(w.fetches[i]) {
					r.models[j].dir = in.Model.Dir
				}
			}
		}
	}
	w.endPulls(w.fetches[i].serves, in.Err)
	w.fetches = slices.Delete(w.fetches, i, i+1)
	w.out.Announce(outbox.AtOnce)
}

// EnginePrepared takes in the end of the engine's preparation.
func (w *Worker) EnginePrepared(in input.EnginePrepared) {
	w.preparingEngine, w.engineReady = false, in.Err == ""
	for _, r := range w.ranks {
		if in.Err != "" && r.Phase == wire.Preparing {
			w.fail(r, &wire.Failure{Cause: wire.CauseSetup, Detail: in.Err})
		}
	}
}

// Downloads describes the downloads for this node's reading.
func (w *Worker) Downloads() []wire.Download {
	var downloads []wire.Download
	for _, f := range w.fetches {
		if f.download != nil {
			downloads = append(downloads, *f.download)
		}
	}
	return downloads
}
