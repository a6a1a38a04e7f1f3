package transfer

import (
	"cmp"
	"fmt"
	"slices"

	"exo/core/effect"
	"exo/core/input"
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
	"exo/core/wire"
)

// maxCalls bounds the pulls, the orders and the manual downloads that one node has open.
const maxCalls = 256

// Pull takes on a download that no rank needs, or the check of the copies that there are. The next Review starts it.
func (t *Transfers) Pull(in input.Pull) {
	pull := wire.Pull{ID: in.Pull, Card: in.Card}
	if len(t.pulls) >= maxCalls {
		t.answer(pull, &wire.Refusal{Code: wire.Busy, Reason: fmt.Sprintf("%d pulls are under way already", maxCalls)})
		return
	}
	t.pulls = append(t.pulls, pull)
	t.out.Announce(outbox.AtOnce)
}

// CancelPull ends a pull. Its download goes on if anything else needs it.
func (t *Transfers) CancelPull(id wire.CommandID) {
	t.endPulls(func(pull wire.Pull) bool { return pull.ID == id }, &wire.Refusal{Code: wire.Unavailable, Reason: "the pull was cancelled"})
}

func (t *Transfers) reviewPulls(state wire.State) {
	t.reviewSetbacks()
	for _, pull := range slices.Clone(t.pulls) {
		model, isPull := pull.Card.Model, func(other wire.Pull) bool { return other.ID == pull.ID }
		_, shelved := t.peers.Shelved(state, model)
		_, linked := t.peers.Linked(pull.Node)
		switch busy, damage := t.checks(state, pull); {
		case busy: // What is missing is not known yet.
		case (shelved || t.shelf.Holds(model)) && damage != "":
			t.endPulls(isPull, &wire.Refusal{Code: wire.Unavailable, Reason: damage})
		case shelved || t.shelf.Holds(model):
			t.endPulls(isPull, nil)
		case !linked:
			t.pulls[slices.IndexFunc(t.pulls, isPull)].Node = t.keeper(state, model)
			t.out.Announce(outbox.AtOnce)
		}
	}
}

// reviewSetbacks ends the pulls that their nodes have given up.
func (t *Transfers) reviewSetbacks() {
	for _, pull := range slices.Clone(t.pulls) {
		setbacks := t.setbacks
		if peer, ok := t.peers.Linked(pull.Node); ok && peer != t.peers.Self {
			setbacks = peer.Reading.Setbacks
		}
		if setback, ok := setbackOf(pull, setbacks); ok {
			refusal := &wire.Refusal{Code: wire.Unavailable, Reason: cmp.Or(setback.Err, "the download was cancelled")}
			t.endPulls(func(other wire.Pull) bool { return other.ID == pull.ID }, refusal)
		}
	}
}

func setbackOf(pull wire.Pull, setbacks []wire.Setback) (wire.Setback, bool) {
	if i := slices.IndexFunc(setbacks, func(s wire.Setback) bool { return slices.Contains(s.Pulls, pull.ID) }); i >= 0 {
		return setbacks[i], true
	}
	return wire.Setback{}, false
}

// keeper returns the node that a pull is for: this one if it can both fetch and run the model, or
// else the member of that kind that has most of it, and then most room. With none, this one tries.
func (t *Transfers) keeper(state wire.State, model wire.ModelID) wire.NodeID {
	suits := func(r wire.Reading) bool { return r.Profile.Backend != "" && !r.Shelf.NoDownloads && !r.Shelf.Offline }
	others := slices.DeleteFunc(slices.Collect(t.peers.Members(state)), func(peer *peers.Peer) bool {
		return peer == t.peers.Self || !suits(peer.Reading) || peer.Heartbeat.Leaving
	})
	if len(others) == 0 || suits(wire.Reading{Profile: t.peers.Self.Reading.Profile, Shelf: t.shelf}) {
		return t.peers.Self.Node
	}
	return slices.MaxFunc(others, func(a, b *peers.Peer) int {
		return cmp.Or(cmp.Compare(a.Reading.BytesOf(model), b.Reading.BytesOf(model)), cmp.Compare(a.Reading.Shelf.DiskAvailable, b.Reading.Shelf.DiskAvailable))
	}).Node
}

// pullsHere returns the pulls, whoever was asked for them, that this node has yet to carry out.
func (t *Transfers) pullsHere() []wire.Pull {
	return slices.DeleteFunc(t.allPulls(), func(pull wire.Pull) bool {
		_, givenUp := setbackOf(pull, t.setbacks)
		return pull.Node != t.peers.Self.Node || givenUp || t.shelf.Holds(pull.Card.Model)
	})
}

func (t *Transfers) allPulls() []wire.Pull {
	pulls := slices.Clone(t.pulls)
	for peer := range t.peers.Others() {
		pulls = append(pulls, peer.Reading.Pulls...)
	}
	return pulls
}

func (t *Transfers) endPulls(matches func(wire.Pull) bool, refusal *wire.Refusal) {
	t.pulls = slices.DeleteFunc(t.pulls, func(pull wire.Pull) bool {
		ends := matches(pull)
		if ends {
			t.answer(pull, refusal)
			t.out.Announce(outbox.AtOnce)
		}
		return ends
	})
}

func (t *Transfers) answer(pull wire.Pull, refusal *wire.Refusal) {
	t.out.Emit(effect.Answer{Command: pull.ID, Answer: wire.Answer{Refusal: refusal, Card: pull.Card}})
}
