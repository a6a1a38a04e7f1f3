package core

import (
	"exo/core/internal/peers"
	"exo/core/internal/planner"
	"exo/core/wire"
)

// Preview returns the assignment that a master with this view would make for a new wish, on nodes
// that include the given ones. The assignment has no instance and no generation.
func (v View) Preview(card wire.Card, options wire.Options, minNodes int, including []wire.NodeID) (wire.Assignment, error) {
	if err := options.Check(card); err != nil {
		return wire.Assignment{}, err
	}
	room := planner.Room{State: v.State, Idle: v.idle, NextPort: new(uint64)}
	for _, node := range v.Members() {
		room.Members = append(room.Members, &peers.Peer{
			Member: node.Member, Heartbeat: wire.Heartbeat{Memory: node.Memory, Leaving: node.Leaving}, Reading: node.Reading,
		})
	}
	fit, err := room.Fit(planner.Need{Card: card, Options: options, MinNodes: minNodes, Including: including})
	return fit.Assignment, err
}
