package transfer

import (
	"cmp"
	"slices"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/mono"
)

// A holder is a peer that has the list of a model's files, and perhaps some of them.
type holder struct {
	node     cluster.NodeID
	sources  []effect.Source // its addresses, the best first
	revision string
	complete bool
	held     []string
	each     []cluster.FileProgress
}

func (h holder) stage(path string) cluster.FileStage {
	if h.complete || slices.Contains(h.held, path) {
		return cluster.FileComplete
	}
	if i, ok := slices.BinarySearchFunc(h.each, path, func(p cluster.FileProgress, path string) int { return cmp.Compare(p.Path, path) }); ok {
		return h.each[i].Stage
	}
	return cluster.FileMissing
}

// holders returns the peers whose copies are not known to be of other weights.
func (t *Transfers) holders(f *fetch) (holders []holder) {
	if t.inventory.NoDownloads {
		return nil
	}
	ours := f.weights()
	for _, link := range t.peers.Self.Status.Links {
		peer, linked := t.peers.Linked(link.Peer)
		if !linked {
			continue
		}
		h, known := holder{node: peer.Node}, false
		if part, ok := peer.Status.Inventory.PartialModel(f.card.Model); ok && part.Files > 0 && ours.Accepts(part.Card) {
			h.revision, h.held, known = part.Card.Revision, part.Held, true
		}
		if download, ok := peer.Status.Download(f.card.Model); ok && !ours.Conflicts(cluster.Card{Model: ours.Model, Revision: download.Revision}) {
			h.revision, h.each, known = download.Revision, download.Each, true
		}
		if card, ok := peer.Status.Inventory.Card(f.card.Model); ok && ours.Accepts(card) {
			h.revision, h.complete, known = card.Revision, true, true
		}
		if known {
			h.sources = addresses(link)
			holders = append(holders, h)
		}
	}
	return holders
}

// addresses returns the fastest address and then the link's own, in case the fast cable has been pulled.
func addresses(link cluster.Link) []effect.Source {
	sources := []effect.Source{{Peer: link.Peer, Addr: link.Addr}}
	if fastest := link.FastestAddr(); fastest != link.Addr {
		return slices.Insert(sources, 0, effect.Source{Peer: link.Peer, Addr: fastest})
	}
	return sources
}

// peersWith lists the peers that have a file: those with fewest failures first, and then the least busy.
func (f *fetch) peersWith(file *file, holders []holder) (sources []effect.Source) {
	if f.moving(func(s effect.Source) bool { return !s.Hub }) < peerFiles {
		holders = slices.Clone(holders)
		burden := func(h holder) int {
			return f.failuresOf(h.node)*peerFiles + f.moving(func(s effect.Source) bool { return s.Peer == h.node })
		}
		slices.SortStableFunc(holders, func(a, b holder) int { return cmp.Compare(burden(a), burden(b)) })
	}
	for _, h := range holders {
		if h.stage(file.Path) == cluster.FileComplete {
			sources = append(sources, h.sources...)
		}
	}
	return sources
}

func (f *fetch) failuresOf(node cluster.NodeID) (failures int) {
	for _, file := range f.files {
		if slices.ContainsFunc(file.failed, func(old sourceFailure) bool { return old.source.Peer == node }) {
			failures++
		}
	}
	return failures
}

func (e *downloadTask) hasFailed(source effect.Source) bool {
	return slices.ContainsFunc(e.failed, func(old sourceFailure) bool { return old.source == source })
}

// choose returns the first source that has not failed, or else the one that failed longest ago.
func (e *downloadTask) choose(now mono.Time, sources []effect.Source) (effect.Source, bool) {
	if i := slices.IndexFunc(sources, func(s effect.Source) bool { return !e.hasFailed(s) }); i >= 0 {
		return sources[i], true
	}
	for _, old := range e.failed {
		if now >= old.at.Add(retryAfter) && slices.Contains(sources, old.source) {
			return old.source, true
		}
	}
	return effect.Source{}, false
}

// peerMayProvide reports whether a peer may yet bring a missing file: it can reach the hub and is
// fetching the model, or it has the file and gets another chance.
func (t *Transfers) peerMayProvide(f *fetch) bool {
	for peer := range t.peers.Others() {
		if download, ok := peer.Status.Download(f.card.Model); ok && !download.PeersOnly && !t.inventory.NoDownloads {
			return true
		}
	}
	fromPeer := func(old sourceFailure) bool {
		if peer, linked := t.peers.Linked(old.source.Peer); linked {
			_, damaged := peer.Status.Inventory.DamageOf(f.card.Model)
			return !damaged
		}
		return old.source.Peer != ""
	}
	return slices.ContainsFunc(f.list.failed, fromPeer) ||
		slices.ContainsFunc(f.files, func(file *file) bool { return slices.ContainsFunc(file.failed, fromPeer) })
}

func (t *Transfers) alone() bool { return len(t.peers.Self.Status.Links) == 0 }

// offset is this node's index among its peers, by id.
func (t *Transfers) offset() int {
	i, _ := slices.BinarySearchFunc(t.peers.Self.Status.Links, t.peers.Self.Node, func(l cluster.Link, id cluster.NodeID) int { return cmp.Compare(l.Peer, id) })
	return i
}
