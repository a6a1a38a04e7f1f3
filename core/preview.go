package core

import (
	"cmp"
	"slices"

	"exo/core/internal/peers"
	"exo/core/internal/placement"
	"exo/core/internal/planner"
	"exo/core/wire"
)

// A Preference narrows a preview.
type Preference struct {
	// Including are nodes that have to take part.
	Including []wire.NodeID
	// Fewest takes no more nodes than it must, however much faster more would be.
	Fewest bool
}

// ContextOf returns how many tokens each shard of a wish keeps room for.
func ContextOf(wish *wire.Wish) int {
	tokens := placement.UsualReserves(wish.Card, wish.Context).Tokens
	return min(tokens, cmp.Or(wish.Card.ContextLength, tokens))
}

// Emptied returns the view as it would be if no instance and no other program held any memory.
func (v View) Emptied() View {
	v.State.Records, v.State.Instances, v.idle = nil, nil, nil
	v.Nodes = slices.Clone(v.Nodes)
	for i := range v.Nodes {
		total := v.Nodes[i].Memory.Total
		v.Nodes[i].Memory = wire.Memory{Total: total, Available: total}
	}
	return v
}

// Preview returns the assignment that a master with this view would make for a new wish. It has no
// instance and no generation.
func (v View) Preview(place *wire.Place, prefer Preference) (wire.Assignment, error) {
	if err := place.Check(place.Card); err != nil {
		return wire.Assignment{}, err
	}
	room := planner.Room{State: v.State, Idle: v.idle, NextPort: new(uint64)}
	for _, node := range v.Members() {
		room.Members = append(room.Members, &peers.Peer{
			Member: node.Member, Heartbeat: wire.Heartbeat{Memory: node.Memory, Leaving: node.Leaving}, Reading: node.Reading,
		})
	}
	fit, err := room.Fit(planner.Need{Card: place.Card, Options: place.Options, MinNodes: place.MinNodes, Including: prefer.Including, Fewest: prefer.Fewest})
	return fit.Assignment, err
}
