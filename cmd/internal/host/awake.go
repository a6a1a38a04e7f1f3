package host

import "exo/native/awake"

// startKeeper gives stayAwake its meaning. The keeper's process ends with the node.
func (h *Host) startKeeper() {
	keeper := awake.New(h.log)
	h.stayAwake = keeper.Set
	h.tasks.Go(func() { keeper.Run(h.background) })
}
