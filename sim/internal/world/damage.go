package world

import (
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
)

// hashRate is in bytes a second.
const hashRate = 2 * GiB

// damage is the state of a file, from the hardest to detect to the easiest.
type damage int

const (
	sound       damage = iota
	decayed            // Only reading shows it.
	overwritten        // Its dates have changed too.
	known              // Its bytes count as missing.
)

// Overwrite damages one of a model's files, counted from 0, as a program would.
func (n *Node) Overwrite(card cluster.Card, file int) { n.spoil(card, file, overwritten) }

// Decay damages one as a failing disk would.
func (n *Node) Decay(card cluster.Card, file int) { n.spoil(card, file, decayed) }

func (n *Node) spoil(card cluster.Card, file int, how damage) {
	if f := n.folderOf(card.Model); f != nil && f.bytes[file] == f.files[file].Size {
		n.world.tell(n.Name, "DAMAGE to %s of %s", f.files[file].Path, card.Model)
		n.world.hub.forget(card.Model)
		f.damage[file] = max(f.damage[file], how)
	}
}

// Sound reports whether none of the node's files of a model is damaged.
func (n *Node) Sound(card cluster.Card) bool {
	f := n.folderOf(card.Model)
	return f == nil || slices.Max(f.damage) == sound
}

func (f *folder) condemn(file int) { f.damage[file], f.bytes[file] = known, 0 }

func (f *folder) knownDamage() (all []cluster.Damage) {
	for i, file := range f.files {
		if f.damage[i] == known {
			all = append(all, cluster.Damage{Model: f.card.Model, Dir: f.dir(), Path: file.Path, Reason: "it does not match its hash"})
		}
	}
	return all
}

// check marks the files of some shares whose damage is at least as detectable as least, and reports whether
// there are any.
func (f *folder) check(least damage, shares []cluster.Share) (found bool) {
	for i, file := range f.files {
		if f.damage[i] >= least && slices.ContainsFunc(shares, func(share cluster.Share) bool { return share.Needs(file) }) {
			if found = true; f.damage[i] != known {
				f.condemn(i)
			}
		}
	}
	return found
}

func (p *process) verify(e effect.Verify) {
	share, took := e.Share, time.Millisecond
	if e.Pull != "" {
		share = cluster.WholeModel
	}
	if f := p.folderOf(e.Model); f != nil {
		took += cluster.TimeFor(f.total(), hashRate)
	}
	p.after(took, func(p *process) {
		verified := input.Verified{Runner: e.Runner, Pull: e.Pull}
		if f := p.folderOf(e.Model); f != nil && f.check(decayed, []cluster.Share{share}) {
			verified.Err = f.knownDamage()[0].String()
			p.scan()
		}
		p.step(verified)
	})
}
