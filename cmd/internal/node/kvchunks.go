package node

import (
	"context"
	"errors"
	"io"

	"exo/core/cluster"
)

// sendKVChunks carries a runner's KV chunks to a node, which may be this one.
func (n *Node) sendKVChunks(ctx context.Context, node cluster.NodeID, write func(io.Writer) error) error {
	view := n.View()
	if addr, linked := view.Addr(node); linked {
		return n.mesh.SendKVChunks(ctx, node, addr, write)
	}
	if node != view.Self {
		return errors.New("this node has no link to it")
	}
	from, to := io.Pipe()
	defer to.Close()
	go func() { from.CloseWithError(n.receiveKVChunks(from)) }()
	return write(to)
}

func (n *Node) receiveKVChunks(stream io.Reader) error {
	if !n.settings.Disaggregation {
		return errors.New("disaggregation is off")
	}
	n.call(func() {}) // Wait for the loop to start: the mesh listens before n.runners is set.
	return n.runners.ReceiveKVChunks(stream)
}
