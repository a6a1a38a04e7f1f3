package transfer

import (
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/internal/outbox"
	"exo/core/mono"
)

const (
	// reservationWait is how long a node waits for a competing reservation before it downloads a file. One
	// that arrives later costs only a duplicate download.
	reservationWait = 300 * time.Millisecond
	// These bound a fetch's concurrent downloads. A few saturate a local network, which also carries
	// tokens.
	hubFiles  = 4
	peerFiles = 2
)

// askForList requests the model's manifest, and reports whether it had a source. The first try needs none,
// since the disk may have it.
func (t *Transfers) askForList(now mono.Time, f *fetch) bool {
	var sources []effect.Source
	holders := t.holders(f)
	// Prefer sources that know the revision, since only the hub's hashes can confirm it.
	for _, h := range holders {
		if f.card.Revision == "" || h.revision != "" {
			sources = append(sources, h.sources...)
		}
	}
	if t.hubAvailable(now, f) {
		sources = append(sources, effect.Source{Hub: true})
	}
	for _, h := range holders {
		sources = append(sources, h.sources...)
	}
	source, found := f.list.choose(now, sources)
	if len(f.list.failed) > 0 && (!found || !f.mayRetry(now)) {
		return false
	}
	f.phase, f.list.from, f.asked = listing, &source, f.shares
	t.out.Emit(effect.Fetch{Fetch: f.id, Card: f.card, Shares: f.shares, From: source})
	return true
}

func (t *Transfers) hubAvailable(now mono.Time, f *fetch) bool {
	return !f.peersOnly && t.out.Due(now, f.hubBackoffUntil)
}

// moveFiles finds each missing file a source, and reports whether any is on its way, to this node
// or to a peer.
func (t *Transfers) moveFiles(now mono.Time, f *fetch) (moving bool) {
	if !f.downloads {
		f.downloads = true
		t.out.StatusChanged(outbox.AtOnce)
	}
	holders, cleared := t.holders(f), t.clearedForWeights(f)
	moving = f.preflight == trying
	for i := range f.files {
		// Nodes that copy the same files begin at different ones, and can then serve each other.
		file := f.files[(i+t.offset())%len(f.files)]
		switch {
		case file.stage == cluster.FileComplete:
		case file.from != nil:
			moving = true
		case !f.wants(file) || (!cleared && f.isWeights(file)):
			t.enter(file, cluster.FileMissing)
		default:
			moving = t.findSource(now, f, file, holders) || moving
		}
	}
	return moving
}

// findSource prefers a peer that has the file, then one that is getting it, and only then the hub.
func (t *Transfers) findSource(now mono.Time, f *fetch, file *file, holders []holder) bool {
	hub := effect.Source{Hub: true}
	hubAvailable := t.hubAvailable(now, f) && (f.mayRetry(now) || !file.hasFailed(hub))
	if source, ok := file.choose(now, f.peersWith(file, holders)); ok && (!file.hasFailed(source) || (!hubAvailable && f.mayRetry(now))) {
		t.enter(file, cluster.FileMissing)
		t.start(f, file, source, peerFiles)
		return true
	}
	if rival := t.peerReserved(file, holders); rival || !hubAvailable {
		t.enter(file, cluster.FileMissing)
		return rival
	}
	if file.stage == cluster.FileMissing {
		file.reservedAt = now
		t.enter(file, cluster.FileReserved)
	}
	if t.alone() || t.out.Due(now, file.reservedAt.Add(reservationWait)) {
		t.enter(file, cluster.FileDownloading)
		t.start(f, file, hub, hubFiles)
	}
	return true
}

// peerReserved reports whether a peer's reservation wins: it is at a later stage, or at the same one with a
// lower node id.
func (t *Transfers) peerReserved(file *file, holders []holder) bool {
	for _, h := range holders {
		if theirs := h.stage(file.Path); theirs == cluster.FileReserved || theirs == cluster.FileDownloading {
			if theirs > file.stage || (theirs == file.stage && h.node < t.peers.Self.Node) {
				return true
			}
		}
	}
	return false
}

// start begins a copy, unless the limit for that kind of source is reached.
func (t *Transfers) start(f *fetch, file *file, source effect.Source, most int) {
	if f.moving(func(other effect.Source) bool { return other.Hub == source.Hub }) < most {
		file.from = &source
		// A peer is retried only as a last resort, so its edited files are then accepted.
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

func (t *Transfers) enter(file *file, stage cluster.FileStage) {
	if file.stage != stage {
		file.stage = stage
		t.out.StatusChanged(outbox.AtOnce)
	}
}
