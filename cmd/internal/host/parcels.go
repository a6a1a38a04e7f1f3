package host

import (
	"context"
	"errors"
	"io"

	"exo/core/wire"
)

// ship carries a runner's parcels to a node, which may be this one.
func (h *Host) ship(ctx context.Context, node wire.NodeID, write func(io.Writer) error) error {
	view := h.View()
	if addr, linked := view.Addr(node); linked {
		return h.mesh.SendParcels(ctx, node, addr, write)
	}
	if node != view.Self {
		return errors.New("this node has no link to it")
	}
	from, to := io.Pipe()
	defer to.Close()
	go func() { from.CloseWithError(h.takeParcels(from)) }()
	return write(to)
}

func (h *Host) takeParcels(stream io.Reader) error {
	if !h.settings.Disaggregation {
		return errors.New("disaggregation is off")
	}
	h.call(func() {}) // The mesh listens a moment before there is a supervisor, and the loop begins after.
	return h.runners.TakeParcels(stream)
}
