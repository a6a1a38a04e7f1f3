package input

import "exo/core/cluster"

type (
	// Query asks a Node, or without one this node and all that are linked to it. It is answered by exactly one
	// [effect.Answer], with a result for each.
	Query struct {
		Node  cluster.NodeID
		Query cluster.Query
	}
	// Inspected answers an [effect.Inspect].
	Inspected struct {
		Query  cluster.CommandID
		Result cluster.QueryResult
	}
)

func (Query) input()     {}
func (Inspected) input() {}
