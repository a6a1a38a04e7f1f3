package host

import (
	"context"
	"fmt"
	"io"
	"sync"

	"exo/core/effect"
	"exo/core/input"
	"exo/core/wire"
	"exo/storage/models"
)

// A fetch is the work on one model's folder.
type fetch struct {
	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup
	// transfer is set before the core hears that the files are listed.
	transfer *models.Transfer
}

func (h *Host) source(from effect.Source) models.Source {
	if from.Peer == "" {
		return models.Source{Hub: from.Hub}
	}
	return models.Source{Peer: func(ctx context.Context, question []byte, read func(io.Reader) error) error {
		if err := h.mesh.AskFiles(ctx, from.Peer, from.Addr, question, read); err != nil {
			return fmt.Errorf("node %s: %w", from.Peer.Short(), err)
		}
		return nil
	}}
}

func (h *Host) fetch(e effect.Fetch) {
	f := h.fetches[e.Fetch]
	if f == nil {
		f = &fetch{}
		f.ctx, f.cancel = context.WithCancel(h.background)
		h.fetches[e.Fetch] = f
	}
	f.work.Go(func() {
		t, err := h.models.Open(f.ctx, e.Card, e.Shares, h.source(e.From))
		if err != nil || len(t.Files) > 0 {
			h.scan() // The core is to hear of any damage before it hears what follows from that.
		}
		if err != nil {
			h.emit(input.Listed{Fetch: e.Fetch, Failure: models.Failure(err)})
			return
		}
		f.transfer = t
		h.emit(input.Listed{Fetch: e.Fetch, Dir: t.Dir, Revision: t.Revision, Files: t.Files, Held: t.Held})
		defer t.Watch(func(d wire.Download) { h.emit(input.Downloading{Fetch: e.Fetch, Download: d}) })()
		<-f.ctx.Done()
	})
}

func (h *Host) copy(e effect.Copy) {
	f := h.fetches[e.Fetch]
	f.work.Go(func() {
		from := h.source(e.From)
		from.AsIs = e.AsIs
		err := f.transfer.Reserve(e.Shares)
		if err == nil {
			err = f.transfer.Copy(f.ctx, e.Path, from)
		}
		h.emit(input.Copied{Fetch: e.Fetch, Path: e.Path, Failure: models.Failure(err)})
	})
}

func (h *Host) endFetch(id effect.FetchID) {
	f := h.fetches[id]
	delete(h.fetches, id)
	f.cancel()
	h.tasks.Go(func() {
		var err error
		if f.work.Wait(); f.transfer != nil {
			err = f.transfer.Close()
		}
		h.scan()
		h.emit(input.Fetched{Fetch: id, Err: text(err)})
	})
}

func (h *Host) verify(e effect.Verify) {
	var err error
	if e.Pull != "" {
		err = h.models.Verify(h.background, e.Model)
	} else {
		err = h.models.Scrub(h.background, e.Dir, e.Share)
	}
	if err != nil || e.Pull != "" {
		h.scan()
	}
	h.emit(input.Verified{Runner: e.Runner, Pull: e.Pull, Err: text(err)})
}

func (h *Host) deleteFiles(model wire.ModelID) {
	err := h.models.Delete(model)
	h.scan()
	h.emit(input.Deleted{Model: model, Err: text(err)})
}
