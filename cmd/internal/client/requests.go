package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"exo/core/cluster"
	"exo/http/overview"
)

// Requests lists the requests in flight that the client's key may see.
func (c *Client) Requests(ctx context.Context) (requests overview.Requests, err error) {
	err = c.call(ctx, http.MethodGet, "/v1/requests", nil, &requests)
	return requests, err
}

// Cancel ends a request.
func (c *Client) Cancel(ctx context.Context, id string) error {
	return c.call(ctx, http.MethodPost, "/v1/cancel/"+url.PathEscape(id), nil, new(any))
}

// Log returns lines of a node's log: those after a cursor, or without one the last.
func (c *Client) Log(ctx context.Context, node cluster.NodeID, after string, lines int) (log overview.Log, err error) {
	err = c.call(ctx, http.MethodGet, fmt.Sprintf("/v1/nodes/%s/log?lines=%d&after=%s", url.PathEscape(string(node)), lines, url.QueryEscape(after)), nil, &log)
	return log, err
}
