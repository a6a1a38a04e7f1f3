package client

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"exo/core/cluster"
	"exo/http/overview"
)

// A PlaceRequest is a model and how it is to be served. Zero values leave the choice to placement.
type PlaceRequest struct {
	Model    cluster.ModelID `json:"model_id"`
	Draft    cluster.ModelID `json:"draft_model,omitempty"`
	MinNodes int             `json:"min_nodes,omitempty"`
	Context  int             `json:"context_length,omitempty"`
	KVBits   int             `json:"kv_bits,omitempty"`
	// Sharding is Pipeline or Tensor, and Transport MlxRing or MlxJaccl.
	Sharding  string `json:"sharding,omitempty"`
	Transport string `json:"instance_meta,omitempty"`
	// Reuse accepts any existing instance of the model. An on-demand one becomes permanent.
	Reuse    bool             `json:"reuse,omitempty"`
	Required []cluster.NodeID `json:"-"`
}

// The values of a PlaceRequest's Sharding and Transport.
const (
	Pipeline = "Pipeline"
	Tensor   = "Tensor"
	RDMA     = "MlxJaccl"
)

// MetBy reports whether an instance satisfies the request.
func (r PlaceRequest) MetBy(i overview.Instance) bool {
	lacks := func(node cluster.NodeID) bool {
		return !slices.ContainsFunc(i.Shards, func(s overview.Shard) bool { return s.Node == node })
	}
	whole := len(i.Shards) == 1 // On one node, sharding and transport do not matter.
	return i.Model == r.Model && len(i.Shards) >= r.MinNodes && !slices.ContainsFunc(r.Required, lacks) &&
		(r.Draft == "" || r.Draft == i.Draft) && r.CacheMetBy(i) &&
		(r.Sharding == "" || whole || i.Tensor == (r.Sharding == Tensor)) && (r.Transport != RDMA || whole || i.RDMA)
}

// CacheMetBy reports whether an instance has the context length and the KV bits that were requested, if any.
func (r PlaceRequest) CacheMetBy(i overview.Instance) bool {
	hasBits := r.KVBits == 0 || r.KVBits == cmp.Or(i.KVBits, cluster.PlainKVBits)
	return hasBits && (r.Context == 0 || (i.ContextLength == r.Context && i.ContextLimit == r.Context))
}

// DiffersOnlyInCache reports whether the master can satisfy the request by replacing the instance. A
// replacement keeps the instance's other options, and the master chooses its nodes.
func (r PlaceRequest) DiffersOnlyInCache(i overview.Instance) bool {
	rest := r
	rest.Context, rest.KVBits = 0, 0
	return !r.CacheMetBy(i) && rest.MetBy(i) && len(r.Required) == 0 && r.Sharding == "" && r.Transport == ""
}

func (r PlaceRequest) query() string {
	query := url.Values{}
	for name, value := range map[string]string{
		"model_id": string(r.Model), "draft_model": string(r.Draft), "sharding": r.Sharding, "instance_meta": r.Transport,
		"min_nodes": strconv.Itoa(r.MinNodes), "context_length": strconv.Itoa(r.Context), "kv_bits": strconv.Itoa(r.KVBits),
	} {
		if value != "" && value != "0" {
			query.Set(name, value)
		}
	}
	for _, node := range r.Required {
		query.Add("node_ids", string(node))
	}
	return "?" + query.Encode()
}

// Place creates an instance, which stays until it is unloaded.
func (c *Client) Place(ctx context.Context, request PlaceRequest) (cluster.InstanceID, error) {
	if len(request.Required) > 0 && !request.Reuse {
		layout, err := c.Placement(ctx, request)
		if err != nil {
			return "", err
		}
		return layout.ID, c.Create(ctx, request, layout)
	}
	var reply struct {
		ID cluster.InstanceID `json:"instance_id"`
	}
	err := c.call(ctx, http.MethodPost, "/place_instance", request, &reply)
	return reply.ID, err
}

// Unload deletes an instance and ends its requests. A missing instance is not an error.
func (c *Client) Unload(ctx context.Context, id cluster.InstanceID) error {
	err := c.call(ctx, http.MethodDelete, "/instance/"+url.PathEscape(string(id)), nil, &struct{}{})
	if HasStatus(err, http.StatusNotFound) {
		return nil
	}
	return err
}

// Placement returns the layout that placement would choose.
func (c *Client) Placement(ctx context.Context, request PlaceRequest) (layout overview.Instance, err error) {
	err = c.call(ctx, http.MethodGet, "/v1/placement"+request.query(), nil, &layout)
	return layout, err
}

// Layouts returns the ways to place a model, and why others do not work.
func (c *Client) Layouts(ctx context.Context, request PlaceRequest) (layouts overview.Layouts, err error) {
	err = c.call(ctx, http.MethodGet, "/v1/layouts"+request.query(), nil, &layouts)
	return layouts, err
}

// Create serves a model in exactly this layout, under the layout's id.
func (c *Client) Create(ctx context.Context, request PlaceRequest, layout overview.Instance) error {
	return c.call(ctx, http.MethodPost, "/v1/instances", struct {
		Layout  overview.Instance `json:"layout"`
		Context int               `json:"context_length,omitempty"`
		KVBits  int               `json:"kv_bits,omitempty"`
		Draft   cluster.ModelID   `json:"draft_model,omitempty"`
	}{layout, request.Context, request.KVBits, request.Draft}, &struct{}{})
}
