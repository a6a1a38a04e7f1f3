package node

import "exo/native/awake"

// startKeeper starts the sleep inhibitor that stayAwake controls. It ends with the node.
func (n *Node) startKeeper() {
	keeper := awake.New(n.log)
	n.stayAwake = keeper.Set
	n.tasks.Go(func() { keeper.Run(n.background) })
}
