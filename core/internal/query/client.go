// Package query asks nodes for what they do not gossip: their requests, logs, usage by key and models' chat
// templates. It needs no master, and sends nothing until it is asked.
package query

import (
	"fmt"
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
	"exo/core/mono"
	"exo/core/wire"
)

const (
	// timeLimit allows for two lost messages.
	timeLimit = 3500 * time.Millisecond
	// maxOpen bounds the queries that a node has asked, or works on.
	maxOpen = 256
)

// A Client holds the queries that this node's API has accepted, until they are answered.
type Client struct {
	out   *outbox.Outbox
	peers *peers.Table
	open  []*call
}

type call struct {
	query    cluster.Query
	awaited  []cluster.Member
	results  []cluster.QueryResult
	deadline mono.Time
}

// NewClient returns a client with no queries.
func NewClient(table *peers.Table, out *outbox.Outbox) *Client {
	return &Client{out: out, peers: table}
}

// Accept sends a query to its node, or to this one and all that are linked to it.
func (c *Client) Accept(now mono.Time, in input.Query) {
	asked := &call{query: in.Query, deadline: now.Add(timeLimit)}
	for _, peer := range slices.AppendSeq([]*peers.Peer{c.peers.Self}, c.peers.Others()) {
		if in.Node == "" || in.Node == peer.Node {
			asked.awaited = append(asked.awaited, peer.Member)
		}
	}
	switch {
	case len(asked.awaited) == 0:
		c.refuse(asked, cluster.NotFound, fmt.Sprintf("no node %.64q is connected", in.Node))
	case len(c.open) >= maxOpen:
		c.refuse(asked, cluster.Busy, fmt.Sprintf("%d queries of nodes are waiting already", maxOpen))
	default:
		c.open = append(c.open, asked)
		c.send(asked)
	}
}

func (c *Client) send(asked *call) {
	var nodes []cluster.NodeID
	for _, member := range asked.awaited {
		nodes = append(nodes, member.Node)
	}
	c.out.Send(&wire.Query{Query: asked.query}, nodes...)
}

// Replied records a node's result, unless it is a repeat.
func (c *Client) Replied(from cluster.NodeID, reply *wire.QueryReply) {
	for _, asked := range c.open {
		i := slices.IndexFunc(asked.awaited, func(m cluster.Member) bool { return m.Node == from })
		if asked.query.ID == reply.Query && i >= 0 {
			result := reply.Result
			result.Node = from
			asked.awaited, asked.results = slices.Delete(asked.awaited, i, i+1), append(asked.results, result)
		}
	}
}

// Reconcile answers the queries that have no node left to wait for, and resends the others if again is set.
func (c *Client) Reconcile(now mono.Time, again bool) {
	c.open = slices.DeleteFunc(c.open, func(asked *call) bool {
		asked.awaited = slices.DeleteFunc(asked.awaited, func(m cluster.Member) bool {
			_, alive := c.peers.Alive(m)
			silent := !alive || c.out.Due(now, asked.deadline)
			if silent {
				asked.results = append(asked.results, cluster.QueryResult{Node: m.Node, Err: "it does not answer"})
			}
			return silent
		})
		if len(asked.awaited) == 0 {
			c.out.Emit(effect.Answer{Command: asked.query.ID, Answer: cluster.Answer{Results: asked.results}})
		} else if again {
			c.send(asked)
		}
		return len(asked.awaited) == 0
	})
}

// Close fails every query, because the node is stopping.
func (c *Client) Close() {
	for _, asked := range c.open {
		c.refuse(asked, cluster.Unavailable, "this node is shutting down")
	}
	c.open = nil
}

func (c *Client) refuse(asked *call, code cluster.ErrorCode, reason string) {
	c.out.Emit(effect.Answer{Command: asked.query.ID, Answer: cluster.Answer{Err: &cluster.StatusError{Code: code, Reason: reason}}})
}
