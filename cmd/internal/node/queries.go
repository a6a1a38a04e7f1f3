package node

import (
	"context"
	"strings"

	"github.com/google/uuid"

	"exo/core/cluster"
	"exo/core/input"
)

// maxTemplateBytes keeps a reply from holding up the control stream. Real templates have under 20 KiB.
const maxTemplateBytes = 256 << 10

// Query asks a node, or all of them if that is empty. An error is a [*cluster.StatusError].
func (l *loop) Query(ctx context.Context, node cluster.NodeID, query cluster.Query) ([]cluster.QueryResult, error) {
	query.ID = cluster.CommandID(uuid.NewString())
	answer, err := await(ctx, l.ask(query.ID, input.Query{Node: node, Query: query}))
	return answer.Results, err
}

// inspect answers the queries that the core cannot.
func (n *Node) inspect(query cluster.Query) (result cluster.QueryResult) {
	if query.Log != nil {
		result.Lines, result.Cursor = n.recent.Read(query.Log.After, query.Log.Lines)
		return result
	}
	if query.Usage {
		return cluster.QueryResult{Usage: n.metrics.Usage()}
	}
	n.templateMu.Lock()
	defer n.templateMu.Unlock()
	template, err := n.models.Template(query.Template)
	if len(template) > maxTemplateBytes {
		return cluster.QueryResult{Err: "the chat template is too long to send"}
	}
	// CBOR refuses any other text.
	return cluster.QueryResult{Template: strings.ToValidUTF8(template, "\uFFFD"), Err: strings.ToValidUTF8(errorText(err), "\uFFFD")}
}
