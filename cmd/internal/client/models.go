package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"exo/core/cluster"
	"exo/http/overview"
)

// A Model is an entry of the catalogue.
type Model struct {
	ID           cluster.ModelID `json:"id"`
	Megabytes    int64           `json:"storage_size_megabytes"`
	Context      int             `json:"context_length"`
	Quantization string          `json:"quantization"`
	Format       string          `json:"format"`
	GGUF         cluster.ModelID `json:"gguf"`
	Family       string          `json:"family"`
	Capabilities []string        `json:"capabilities"`
	Fit          overview.Fit    `json:"fit"`
}

// Models lists the catalogue and the cluster's own models, optionally with their Fit.
func (c *Client) Models(ctx context.Context, withFit bool) ([]Model, error) {
	var page struct{ Data []Model }
	err := c.call(ctx, http.MethodGet, fmt.Sprintf("/models?fit=%t", withFit), nil, &page)
	return page.Data, err
}

// A HubModel is a result of a search on the hub.
type HubModel struct {
	ID        string `json:"id"`
	Downloads int64  `json:"downloads"`
	Likes     int64  `json:"likes"`
	Format    string `json:"format"`
}

// Search searches the hub, through the node.
func (c *Client) Search(ctx context.Context, query string) (found []HubModel, err error) {
	err = c.call(ctx, http.MethodGet, "/models/search?query="+url.QueryEscape(query), nil, &found)
	return found, err
}

// Pull returns once some member has a model.
func (c *Client) Pull(ctx context.Context, model cluster.ModelID, progress func(done, total int64)) error {
	return c.readOllamaStream(ctx, "/api/pull", model, progress)
}

// StartDownload has a node begin to fetch a whole model.
func (c *Client) StartDownload(ctx context.Context, node cluster.NodeID, name cluster.ModelID) error {
	shard := map[string]any{"PipelineShardMetadata": map[string]any{"modelCard": map[string]any{"modelId": name}}}
	return c.call(ctx, http.MethodPost, "/download/start", map[string]any{"targetNodeId": node, "shardMetadata": shard}, new(any))
}

// LoadOnDemand returns once a model is ready, having loaded it on demand if it had no instance.
func (c *Client) LoadOnDemand(ctx context.Context, model cluster.ModelID) error {
	return c.readOllamaStream(ctx, "/api/generate", model, func(int64, int64) {})
}

// readOllamaStream reads one of Ollama's streams to its end.
func (c *Client) readOllamaStream(ctx context.Context, path string, model cluster.ModelID, progress func(done, total int64)) error {
	reply, err := c.open(ctx, http.MethodPost, path, map[string]any{"model": model})
	if err != nil {
		return err
	}
	defer reply.Close()
	for lines := json.NewDecoder(reply); ; {
		var line struct {
			Status           string
			Error            errorMessage
			Done             bool
			Completed, Total int64
		}
		switch err := lines.Decode(&line); {
		case err != nil:
			return cmp.Or(ctx.Err(), fmt.Errorf("the node's answer broke off: %w", err))
		case line.Error != "":
			return errors.New(string(line.Error))
		case line.Status == "success" || line.Done:
			return nil
		}
		progress(line.Completed, line.Total)
	}
}

// DeleteFiles removes a model from one node's disk.
func (c *Client) DeleteFiles(ctx context.Context, node cluster.NodeID, model cluster.ModelID) error {
	path := (&url.URL{Path: "/download/" + string(node) + "/" + string(model)}).EscapedPath()
	return c.call(ctx, http.MethodDelete, path, nil, &struct{}{})
}
