package effect

import "exo/core/cluster"

// Inspect answers a query for what the core does not hold: the node's log, or a model's chat template.
type Inspect struct{ Query cluster.Query }

func (Inspect) effect() {}
