// Package transfer decides which files of which models this node fetches, and from where.
//
// It needs no master. Nodes say in their statuses which files they hold and which they are taking
// from the hub, and each copies from a peer whatever a peer has or is about to have.
package transfer

import (
	"slices"

	"exo/core/cluster"
	"exo/core/codec"
	"exo/core/effect"
	"exo/core/input"
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
	"exo/core/mono"
)

// maxFailures bounds the download failures that a node remembers.
const maxFailures = 16

// A want is a reason to have some of a model's files.
type want struct {
	card  cluster.Card
	share cluster.Share
	paths []string // more files, beside the share's
}

// Transfers holds a node's inventory, and the downloads and deletions that change it.
type Transfers struct {
	out   *outbox.Outbox
	peers *peers.Table

	inventory cluster.Inventory
	scanned   bool

	needs     []want         // the ranks', since the last reconcile
	manual    []cluster.Card // downloads that users have started here
	pulls     []cluster.Pull // accepted by this node's API, wherever they run
	fetches   []*fetch       // at most one for each model
	lastFetch effect.FetchID
	failures  []cluster.DownloadFailure
	commands  []*nodeCommand

	repairs       []*repair
	verifications []*verification
}

// New returns the transfers of a node that has yet to scan its disks.
func New(table *peers.Table, out *outbox.Outbox) *Transfers {
	return &Transfers{out: out, peers: table}
}

// HasScanned reports whether the node knows what is on its disks.
func (t *Transfers) HasScanned() bool { return t.scanned }

// Scanned records a scan of the disks. Free space drifts constantly, so a small change in it is not
// published.
func (t *Transfers) Scanned(in input.Scanned) {
	t.compareDamage(in.Inventory)
	t.inventory, t.scanned = in.Inventory, true
	told := t.peers.Self.Status.Inventory
	if drift := in.Inventory.DiskAvailable - told.DiskAvailable; max(drift, -drift) <= told.DiskTotal/100 {
		told.DiskAvailable = in.Inventory.DiskAvailable
	}
	if !codec.Equal(told, in.Inventory) {
		t.out.StatusChanged(outbox.AtOnce)
	}
}

// A Location is where a model's files are: its folder, and the paths of a GGUF model's parts.
type Location struct {
	Dir     string
	Weights []string
}

// Need requests the files of a share, until the next Reconcile. It returns their location once they are
// complete, or an error. While they are on their way it returns neither.
func (t *Transfers) Need(card cluster.Card, share cluster.Share) (_ Location, err string) {
	switch f := t.fetchOf(card.Model); {
	case f == nil || f.weights().Conflicts(card):
	case f.phase == closed && f.err != "":
		return Location{}, f.err
	case f.phase == copying && f.covers(share):
		return Location{f.dir, f.parts}, ""
	}
	t.needs = append(t.needs, want{card: card, share: share})
	return Location{}, ""
}

// Locate is [Transfers.Need] for a whole model that is read once, and so needs no fetch if it is here.
func (t *Transfers) Locate(card cluster.Card) (dir, err string) {
	if local, held := t.inventory.Model(card.Model); held && card.Accepts(local.Card) {
		return local.Dir, ""
	}
	location, err := t.Need(card, cluster.WholeModel)
	return location.Dir, err
}

// Reconcile starts, advances and ends fetches. inUse reports whether a rank of this node uses a model.
func (t *Transfers) Reconcile(now mono.Time, state cluster.State, inUse func(cluster.ModelID) bool) {
	t.fetches = slices.DeleteFunc(t.fetches, func(f *fetch) bool {
		if f.phase == closed {
			t.conclude(f)
			t.endRepair(now, f)
		}
		return f.phase == closed
	})
	if t.scanned {
		t.reconcileVerifications()
		t.reconcileRepairs(now)
		t.reconcilePulls(state)
		t.reconcileCommands(now, inUse)
		t.reconcileFetches(now, inUse)
	}
	t.needs = nil
}

func (t *Transfers) reconcileFetches(now mono.Time, inUse func(cluster.ModelID) bool) {
	wants := slices.Clone(t.needs)
	for _, card := range t.manual {
		wants = append(wants, t.wantWhole(card, inUse))
	}
	for _, pull := range t.pullsHere() {
		wants = append(wants, t.wantWhole(pull.Card, inUse))
	}
	wants = append(wants, t.wantRepairs()...)
	for _, w := range wants {
		if t.fetchOf(w.card.Model) == nil && !t.deleting(w.card.Model) {
			t.lastFetch++
			t.fetches = append(t.fetches, newFetch(now, t.lastFetch, w.card, t.inventory))
			t.forgetFailure(w.card.Model)
		}
	}
	for _, f := range t.fetches {
		t.share(f, wants)
		t.advance(now, f)
	}
}

// wantWhole is for a download that a user asked for. Any revision will do, so it never replaces files that
// a rank is using.
func (t *Transfers) wantWhole(card cluster.Card, inUse func(cluster.ModelID) bool) want {
	if part, ok := t.inventory.PartialModel(card.Model); ok && part.Files > 0 && inUse(card.Model) && !card.Accepts(part.Card) {
		card = part.Card
	}
	return want{card: card, share: cluster.WholeModel}
}

// share assigns wants to a fetch, the ranks' first. A model has one folder, so a rank that needs another
// revision waits for the fetch to end, and a fetch that serves no rank is ended for it.
func (t *Transfers) share(f *fetch, wants []want) {
	f.shares, f.paths = nil, nil
	waiting := false
	for i, w := range wants {
		switch ofRank := i < len(t.needs); {
		case w.card.Model != f.card.Model:
		case ofRank && f.weights().Conflicts(w.card):
			waiting = true
		case ofRank || !waiting || len(f.shares) > 0:
			f.shares, f.paths = append(f.shares, w.share), append(f.paths, w.paths...)
		}
	}
}

// conclude ends what was waiting for a fetch. Whatever else is still wanted starts another.
func (t *Transfers) conclude(f *fetch) {
	switch model := f.card.Model; {
	case f.err != "":
		t.abandon(model, f.err)
	case !f.covers(cluster.WholeModel):
	case f.damaged: // Another fetch follows.
	case slices.ContainsFunc(t.pullsHere(), func(pull cluster.Pull) bool { return pull.Card.Model == model }):
		// A case-insensitive disk finds the folder but lists it under another name, so the pull would never
		// end.
		t.abandon(model, f.dir+" is complete, but is not listed as "+string(model)+": check the id's upper and lower case")
	default:
		t.stopManual(model)
	}
	t.out.StatusChanged(outbox.AtOnce)
}

// abandon ends a model's manual download and its pulls.
func (t *Transfers) abandon(model cluster.ModelID, err string) {
	failed := cluster.DownloadFailure{Model: model, Err: err}
	for _, pull := range t.pullsHere() {
		if pull.Card.Model == model {
			failed.Pulls = append(failed.Pulls, pull.ID)
		}
	}
	t.stopManual(model)
	t.forgetFailure(model)
	t.failures = append(t.failures[max(len(t.failures)+1-maxFailures, 0):], failed)
	t.reconcileFailures()
	t.out.StatusChanged(outbox.AtOnce)
}

func (t *Transfers) stopManual(model cluster.ModelID) {
	t.manual = slices.DeleteFunc(t.manual, func(card cluster.Card) bool { return card.Model == model })
}

func (t *Transfers) forgetFailure(model cluster.ModelID) {
	if i := slices.IndexFunc(t.failures, func(s cluster.DownloadFailure) bool { return s.Model == model }); i >= 0 {
		t.failures = slices.Delete(t.failures, i, i+1)
		t.out.StatusChanged(outbox.AtOnce)
	}
}

func (t *Transfers) fetchOf(model cluster.ModelID) *fetch {
	return t.find(func(f *fetch) bool { return f.card.Model == model })
}

func (t *Transfers) find(matches func(*fetch) bool) *fetch {
	if i := slices.IndexFunc(t.fetches, matches); i >= 0 {
		return t.fetches[i]
	}
	return nil
}

// Describe fills in the parts of this node's status that are about its files.
func (t *Transfers) Describe(status *cluster.NodeStatus) {
	status.Inventory, status.DownloadFailures, status.Pulls, status.Downloads = t.inventory, slices.Clone(t.failures), slices.Clone(t.pulls), nil
	status.Verified, status.Repairing = t.verified(), t.repairing()
	for _, f := range t.fetches {
		if f.downloads {
			status.Downloads = append(status.Downloads, f.describe())
		}
	}
}

// Close ends every pull and fetch, because the node is stopping.
func (t *Transfers) Close() {
	t.endPulls(func(cluster.Pull) bool { return true }, &cluster.StatusError{Code: cluster.Unavailable, Reason: "this node is shutting down"})
	for _, f := range t.fetches {
		t.end(f, "")
	}
}
