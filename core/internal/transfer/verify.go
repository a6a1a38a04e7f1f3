package transfer

import (
	"fmt"
	"slices"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
	"exo/core/internal/outbox"
)

// A verification is this node's check of its files for one pull, whichever node accepted that pull.
type verification struct {
	pull cluster.CommandID
	done bool
}

func hasFiles(inventory cluster.Inventory, model cluster.ModelID) bool {
	_, partial := inventory.PartialModel(model)
	_, damaged := inventory.DamageOf(model)
	return partial || damaged || inventory.Holds(model)
}

func (t *Transfers) reconcileVerifications() {
	pulls := t.allPulls()
	t.verifications = slices.DeleteFunc(t.verifications, func(v *verification) bool {
		return !slices.ContainsFunc(pulls, func(pull cluster.Pull) bool { return pull.ID == v.pull })
	})
	for _, pull := range pulls {
		if slices.ContainsFunc(t.verifications, func(v *verification) bool { return v.pull == pull.ID }) {
			continue
		}
		v := &verification{pull: pull.ID, done: !hasFiles(t.inventory, pull.Card.Model)}
		if t.verifications = append(t.verifications, v); !v.done {
			t.out.Emit(effect.Verify{Model: pull.Card.Model, Pull: pull.ID})
		}
		t.retryRepairNow(pull.Card.Model)
		t.out.StatusChanged(outbox.AtOnce)
	}
}

// Verified records the end of a check. What it found is in the inventory already.
func (t *Transfers) Verified(in input.Verified) {
	for _, v := range t.verifications {
		if v.pull == in.Pull {
			v.done = true
			t.out.StatusChanged(outbox.AtOnce)
		}
	}
}

func (t *Transfers) verified() (pulls []cluster.CommandID) {
	for _, v := range t.verifications {
		if v.done {
			pulls = append(pulls, v.pull)
		}
	}
	return pulls
}

// checks reports whether some member is still verifying or repairing a pull's model, and any damage that
// remains.
func (t *Transfers) checks(state cluster.State, pull cluster.Pull) (busy bool, damage string) {
	judge := func(node cluster.NodeID, r cluster.NodeStatus) {
		model := pull.Card.Model
		busy = busy || slices.Contains(r.Repairing, model) || (hasFiles(r.Inventory, model) && !slices.Contains(r.Verified, pull.ID))
		if d, damaged := r.Inventory.DamageOf(model); damaged {
			damage = fmt.Sprintf("on node %s, %s, and the node could not fetch it again: restore the file or remove the folder", node.Short(), d)
		}
	}
	judge(t.peers.Self.Node, cluster.NodeStatus{Inventory: t.inventory, Verified: t.verified(), Repairing: t.repairing()})
	for peer := range t.peers.Members(state) {
		if peer != t.peers.Self {
			judge(peer.Node, peer.Status)
		}
	}
	return busy, damage
}
