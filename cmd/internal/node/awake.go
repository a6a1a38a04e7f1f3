package node

import "exo/native/awake"

// startKeeper gives stayAwake its meaning. The keeper's process ends with the node.
func (n *Node) startKeeper() {
	keeper := awake.New(n.log)
	n.stayAwake = keeper.Set
	n.tasks.Go(func() { keeper.Run(n.background) })
}
