package transfer

import (
	"fmt"
	"slices"
	"time"

	"exo/core/effect"
	"exo/core/input"
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
	"exo/core/mono"
	"exo/core/wire"
)

// orderLimit is how long a node has to answer an order.
const orderLimit = 30 * time.Second

// Orders carries those that this node's API has accepted to the nodes that they name.
type Orders struct {
	out   *outbox.Outbox
	peers *peers.Table
	open  []openOrder
}

type openOrder struct {
	order    wire.Order
	to       wire.Member
	deadline mono.Time
}

// NewOrders returns an empty list.
func NewOrders(table *peers.Table, out *outbox.Outbox) *Orders {
	return &Orders{out: out, peers: table}
}

// Accept sends an order on its way.
func (o *Orders) Accept(now mono.Time, in input.Order) {
	switch peer, linked := o.peers.Linked(in.Node); {
	case !linked:
		o.refuse(in.Order.ID, wire.NotFound, fmt.Sprintf("the cluster has no node %q", in.Node))
	case len(o.open) >= maxCalls:
		o.refuse(in.Order.ID, wire.Busy, fmt.Sprintf("%d calls about downloads are waiting already", maxCalls))
	default:
		o.open = append(o.open, openOrder{in.Order, peer.Member, now.Add(orderLimit)})
		o.out.Send(&in.Order, in.Node)
	}
}

// Review ends the orders that will get no answer, and sends the others again if told to.
func (o *Orders) Review(now mono.Time, again bool) {
	o.open = slices.DeleteFunc(o.open, func(open openOrder) bool {
		if _, alive := o.peers.Alive(open.to); !alive || o.out.Due(now, open.deadline) {
			o.refuse(open.order.ID, wire.TimedOut, fmt.Sprintf("node %s did not confirm the call, though it may still take effect", open.to.Node.Short()))
			return true
		}
		if again {
			o.out.Send(&open.order, open.to.Node)
		}
		return false
	})
}

// Replied passes an answer on, if it is the first to an order.
func (o *Orders) Replied(reply *wire.Reply) {
	if i := slices.IndexFunc(o.open, func(open openOrder) bool { return open.order.ID == reply.Command }); i >= 0 {
		o.open = slices.Delete(o.open, i, i+1)
		o.out.Emit(effect.Answer{Command: reply.Command, Answer: reply.Answer})
	}
}

// Close ends every order, because the node is stopping.
func (o *Orders) Close() {
	for _, open := range o.open {
		o.refuse(open.order.ID, wire.TimedOut, "this node stopped before the call was confirmed, though it may still take effect")
	}
	o.open = nil
}

func (o *Orders) refuse(id wire.CommandID, code wire.RefusalCode, reason string) {
	o.out.Emit(effect.Answer{Command: id, Answer: refusal(code, "%s", reason)})
}

func refusal(code wire.RefusalCode, format string, args ...any) wire.Answer {
	return wire.Answer{Refusal: &wire.Refusal{Code: code, Reason: fmt.Sprintf(format, args...)}}
}
