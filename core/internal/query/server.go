package query

import (
	"slices"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
	"exo/core/internal/dispatch"
	"exo/core/internal/outbox"
	"exo/core/mono"
	"exo/core/wire"
)

// rememberedCancels bounds the replies that are kept for a retry, which would find its request gone.
const rememberedCancels = 16

// A Server answers queries.
type Server struct {
	out      *outbox.Outbox
	requests *dispatch.Owner
	// inspecting are the queries that an adapter works on.
	inspecting []inspection
	cancels    []*wire.QueryReply
}

type inspection struct {
	query cluster.CommandID
	from  cluster.NodeID
}

// NewServer returns a server that lists the requests of an owner.
func NewServer(requests *dispatch.Owner, out *outbox.Outbox) *Server {
	return &Server{out: out, requests: requests}
}

// Receive handles a query, or a retry of one.
func (s *Server) Receive(now mono.Time, from cluster.NodeID, query cluster.Query) {
	switch done := slices.IndexFunc(s.cancels, func(reply *wire.QueryReply) bool { return reply.Query == query.ID }); {
	case done >= 0:
		s.out.Send(s.cancels[done], from)
	case query.Requests != nil:
		reply := &wire.QueryReply{Query: query.ID, Result: cluster.QueryResult{Requests: s.requests.Query(now, *query.Requests)}}
		if query.Requests.Cancel != "" && len(reply.Result.Requests) > 0 {
			s.cancels = append(s.cancels[max(len(s.cancels)-rememberedCancels+1, 0):], reply)
		}
		s.out.Send(reply, from)
	case len(s.inspecting) < maxOpen && !slices.Contains(s.inspecting, inspection{query.ID, from}):
		s.inspecting = append(s.inspecting, inspection{query.ID, from})
		s.out.Emit(effect.Inspect{Query: query})
	}
}

// Inspected passes on an adapter's result.
func (s *Server) Inspected(in input.Inspected) {
	if i := slices.IndexFunc(s.inspecting, func(open inspection) bool { return open.query == in.Query }); i >= 0 {
		s.out.Send(&wire.QueryReply{Query: in.Query, Result: in.Result}, s.inspecting[i].from)
		s.inspecting = slices.Delete(s.inspecting, i, i+1)
	}
}
