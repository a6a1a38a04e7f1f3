package transfer

import (
	"fmt"
	"slices"

	"exo/core/effect"
	"exo/core/input"
	"exo/core/internal/outbox"
	"exo/core/wire"
)

// A verification is this node's check of its files for one pull, whichever node was asked for that.
type verification struct {
	pull wire.CommandID
	done bool
}

func hasFiles(shelf wire.Shelf, model wire.ModelID) bool {
	_, partial := shelf.Part(model)
	_, damaged := shelf.DamageOf(model)
	return partial || damaged || shelf.Holds(model)
}

func (t *Transfers) reviewVerifications() {
	pulls := t.allPulls()
	t.verifications = slices.DeleteFunc(t.verifications, func(v *verification) bool {
		return !slices.ContainsFunc(pulls, func(pull wire.Pull) bool { return pull.ID == v.pull })
	})
	for _, pull := range pulls {
		if slices.ContainsFunc(t.verifications, func(v *verification) bool { return v.pull == pull.ID }) {
			continue
		}
		v := &verification{pull: pull.ID, done: !hasFiles(t.shelf, pull.Card.Model)}
		if t.verifications = append(t.verifications, v); !v.done {
			t.out.Emit(effect.Verify{Model: pull.Card.Model, Pull: pull.ID})
		}
		t.hastenMend(pull.Card.Model)
		t.out.Announce(outbox.AtOnce)
	}
}

// Verified takes in the end of a check. What it found is on the shelf already.
func (t *Transfers) Verified(in input.Verified) {
	for _, v := range t.verifications {
		if v.pull == in.Pull {
			v.done = true
			t.out.Announce(outbox.AtOnce)
		}
	}
}

func (t *Transfers) verified() (pulls []wire.CommandID) {
	for _, v := range t.verifications {
		if v.done {
			pulls = append(pulls, v.pull)
		}
	}
	return pulls
}

// checks reports whether some member is still verifying or mending a pull's model, and else the
// damage that is left.
func (t *Transfers) checks(state wire.State, pull wire.Pull) (busy bool, damage string) {
	judge := func(node wire.NodeID, r wire.Reading) {
		model := pull.Card.Model
		busy = busy || slices.Contains(r.Mending, model) || (hasFiles(r.Shelf, model) && !slices.Contains(r.Verified, pull.ID))
		if d, damaged := r.Shelf.DamageOf(model); damaged {
			damage = fmt.Sprintf("on node %s, %s, and the node could not fetch it again: restore the file or remove the folder", node.Short(), d)
		}
	}
	judge(t.peers.Self.Node, wire.Reading{Shelf: t.shelf, Verified: t.verified(), Mending: t.mending()})
	for peer := range t.peers.Members(state) {
		if peer != t.peers.Self {
			judge(peer.Node, peer.Reading)
		}
	}
	return busy, damage
}
