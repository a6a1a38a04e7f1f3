package transfer

import (
	"time"

	"exo/core/effect"
	"exo/core/internal/outbox"
	"exo/core/mono"
	"exo/core/wire"
)

const (
	// claimWait is the time in which a rival claim would have arrived. One that is later than that
	// costs a second download of the file, and nothing else.
	claimWait = 300 * time.Millisecond
	// So many files of a fetch move at once. A local network is filled by few, and carries tokens too.
	hubFiles  = 4
	peerFiles = 2
)

// askForList reports whether it found somewhere to ask. The first try needs no source, since the
// disk may have all that it takes.
func (t *Transfers) askForList(now mono.Time, f *fetch) bool {
	var sources []effect.Source
	holders := t.holders(f)
	// A plain folder passes for any revision, but only the hub's hashes can show that it is one.
	for _, h := range holders {
		if f.card.Revision == "" || h.revision != "" {
			sources = append(sources, h.sources...)
		}
	}
	if t.hubOpen(now, f) {
		sources = append(sources, effect.Source{Hub: true})
	}
	for _, h := range holders {
		sources = append(sources, h.sources...)
	}
	source, found := f.list.choose(now, sources)
	if len(f.list.failed) > 0 && (!found || !f.patient(now)) {
		return false
	}
	f.phase, f.list.from, f.asked = listing, &source, f.shares
	t.out.Emit(effect.Fetch{Fetch: f.id, Card: f.card, Shares: f.shares, From: source})
	return true
}

func (t *Transfers) hubOpen(now mono.Time, f *fetch) bool {
	return !f.hubless && t.out.Due(now, f.hubRestsUntil)
}

// moveFiles finds each missing file a source, and reports whether any is on its way, to this node
// or to a peer.
func (t *Transfers) moveFiles(now mono.Time, f *fetch) (moving bool) {
	if !f.downloads {
		f.downloads = true
		t.out.Announce(outbox.AtOnce)
	}
	holders, cleared := t.holders(f), t.clearedForWeights(f)
	moving = f.preflight == trying
	for i := range f.files {
		// Nodes that copy the same files begin at different ones, and can then serve each other.
		file := f.files[(i+t.offset())%len(f.files)]
		switch {
		case file.stage == wire.FileHeld:
		case file.from != nil:
			moving = true
		case !f.wants(file) || (!cleared && isWeights(file)):
			t.enter(file, wire.FileMissing)
		default:
			moving = t.seek(now, f, file, holders) || moving
		}
	}
	return moving
}

// seek prefers a peer that has the file, then one that is getting it, and only then the hub.
func (t *Transfers) seek(now mono.Time, f *fetch, file *file, holders []holder) bool {
	hub := effect.Source{Hub: true}
	hubOpen := t.hubOpen(now, f) && (f.patient(now) || !file.hasFailed(hub))
	if source, ok := file.choose(now, f.peersWith(file, holders)); ok && (!file.hasFailed(source) || (!hubOpen && f.patient(now))) {
		t.enter(file, wire.FileMissing)
		t.start(f, file, source, peerFiles)
		return true
	}
	if rival := t.rival(file, holders); rival || !hubOpen {
		t.enter(file, wire.FileMissing)
		return rival
	}
	if file.stage == wire.FileMissing {
		file.claimedAt = now
		t.enter(file, wire.FileClaimed)
	}
	if t.alone() || t.out.Due(now, file.claimedAt.Add(claimWait)) {
		t.enter(file, wire.FileTaken)
		t.start(f, file, hub, hubFiles)
	}
	return true
}

// rival reports whether a peer has a better claim: one that is further on, or as far and from a lower id.
func (t *Transfers) rival(file *file, holders []holder) bool {
	for _, h := range holders {
		if theirs := h.stage(file.Path); theirs == wire.FileClaimed || theirs == wire.FileTaken {
			if theirs > file.stage || (theirs == file.stage && h.node < t.peers.Self.Node) {
				return true
			}
		}
	}
	return false
}

// start begins a copy, unless so many from that kind of source are under way.
func (t *Transfers) start(f *fetch, file *file, source effect.Source, most int) {
	if f.moving(func(other effect.Source) bool { return other.Hub == source.Hub }) < most {
		file.from = &source
		// A peer is tried again only when nothing better is left, so its edits will have to do.
		asIs := !source.Hub && file.hasFailed(source)
		t.out.Emit(effect.Copy{Fetch: f.id, Path: file.Path, From: source, Shares: f.shares, AsIs: asIs})
	}
}

func (f *fetch) moving(from func(effect.Source) bool) (files int) {
	for _, file := range f.files {
		if file.from != nil && from(*file.from) {
			files++
		}
	}
	return files
}

func (t *Transfers) enter(file *file, stage wire.FileStage) {
	if file.stage != stage {
		file.stage = stage
		t.out.Announce(outbox.AtOnce)
	}
}
