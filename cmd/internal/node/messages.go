package node

import (
	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
	"exo/core/wire"
)

func (n *Node) send(e effect.Send) {
	stream, data := wire.StreamOf(e.Message), wire.Encode(n.boot, e.Message)
	for _, to := range e.To {
		n.mesh.Send(to, stream, data)
	}
}

// receive decodes on the connection's goroutine, so a large message does not hold up the event loop.
func (n *Node) receive(from cluster.NodeID, data []byte) {
	if boot, message, err := wire.Decode(data); err != nil {
		n.emit(input.Unreadable{From: from, Err: err.Error()})
	} else {
		n.emit(input.Received{From: cluster.Member{Node: from, Boot: boot}, Message: message})
	}
}
