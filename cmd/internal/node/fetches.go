package node

import (
	"context"
	"fmt"
	"io"
	"sync"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
	"exo/storage/models"
)

// A fetch is the download of one model.
type fetch struct {
	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup
	// transfer is set before the core gets input.Listed.
	transfer *models.Transfer
}

func (n *Node) source(from effect.Source) models.Source {
	if from.Peer == "" {
		return models.Source{Hub: from.Hub}
	}
	return models.Source{Peer: func(ctx context.Context, request []byte, read func(io.Reader) error) error {
		if err := n.mesh.RequestFiles(ctx, from.Peer, from.Addr, request, read); err != nil {
			return fmt.Errorf("node %s: %w", from.Peer.Short(), err)
		}
		return nil
	}}
}

func (n *Node) fetch(e effect.Fetch) {
	f := n.fetches[e.Fetch]
	if f == nil {
		f = &fetch{}
		f.ctx, f.cancel = context.WithCancel(n.background)
		n.fetches[e.Fetch] = f
	}
	f.work.Go(func() {
		t, err := n.models.Open(f.ctx, e.Card, e.Shares, n.source(e.From))
		if err != nil || len(t.Files) > 0 {
			n.scan() // The core must learn of damaged files before it gets the file list.
		}
		if err != nil {
			n.emit(input.Listed{Fetch: e.Fetch, Failure: models.Failure(err)})
			return
		}
		f.transfer = t
		n.emit(input.Listed{Fetch: e.Fetch, Dir: t.Dir, Revision: t.Revision, Files: t.Files, Held: t.Held, Weights: t.Weights})
		defer t.Watch(func(d cluster.Download) { n.emit(input.Downloading{Fetch: e.Fetch, Download: d}) })()
		<-f.ctx.Done()
	})
}

func (n *Node) copy(e effect.Copy) {
	f := n.fetches[e.Fetch]
	f.work.Go(func() {
		from := n.source(e.From)
		from.AsIs = e.AsIs
		err := f.transfer.Reserve(e.Shares)
		if err == nil {
			err = f.transfer.Copy(f.ctx, e.Path, from)
		}
		n.emit(input.Copied{Fetch: e.Fetch, Path: e.Path, Failure: models.Failure(err)})
	})
}

func (n *Node) endFetch(id effect.FetchID) {
	f := n.fetches[id]
	delete(n.fetches, id)
	f.cancel()
	n.tasks.Go(func() {
		var err error
		if f.work.Wait(); f.transfer != nil {
			err = f.transfer.Close()
		}
		n.scan()
		n.emit(input.Fetched{Fetch: id, Err: errorText(err)})
	})
}

func (n *Node) verify(e effect.Verify) {
	var err error
	if e.Pull != "" {
		err = n.models.Verify(n.background, e.Model)
	} else {
		err = n.models.Scrub(n.background, e.Model, e.Dir, e.Share)
	}
	if err != nil && n.background.Err() == nil {
		n.clearDiskCache() // Damaged weights may have fed it.
	}
	if err != nil || e.Pull != "" {
		n.scan()
	}
	n.emit(input.Verified{Runner: e.Runner, Pull: e.Pull, Err: errorText(err)})
}

func (n *Node) deleteFiles(model cluster.ModelID) {
	err := n.models.Delete(model)
	n.scan()
	n.emit(input.Deleted{Model: model, Err: errorText(err)})
}
