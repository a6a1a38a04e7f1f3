package client

import (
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
	// Sharding is Pipeline or Tensor, and Transport MlxRing or MlxJaccl.
	Sharding  string `json:"sharding,omitempty"`
	Transport string `json:"instance_meta,omitempty"`
	// Reuse accepts any instance of the model, and makes one that was loaded on demand stay.
	Reuse    bool             `json:"reuse,omitempty"`
	Required []cluster.NodeID `json:"-"`
}

// The values of a Wish's Sharding and Transport.
const (
	Pipeline = "Pipeline"
	Tensor   = "Tensor"
	RDMA     = "MlxJaccl"
)

// MetBy reports whether an instance is all that the spec asks for.
func (w PlaceRequest) MetBy(i overview.Instance) bool {
	lacks := func(node cluster.NodeID) bool {
		return !slices.ContainsFunc(i.Shards, func(s overview.Shard) bool { return s.Node == node })
	}
	whole := len(i.Shards) == 1 // Every way to split is the same on one node.
	return i.Model == w.Model && len(i.Shards) >= w.MinNodes && !slices.ContainsFunc(w.Required, lacks) &&
		(w.Draft == "" || w.Draft == i.Draft) && w.ContextMetBy(i) &&
		(w.Sharding == "" || whole || i.Tensor == (w.Sharding == Tensor)) && (w.Transport != RDMA || whole || i.RDMA)
}

// ContextMetBy reports whether an instance has the context that the spec asks for, if it asks for one.
func (w PlaceRequest) ContextMetBy(i overview.Instance) bool {
	return w.Context == 0 || (i.ContextLength == w.Context && i.ContextLimit == w.Context)
}

// DiffersOnlyInContext reports whether the master can put what the spec asks for in an instance's
// place. It keeps the instance's other options, and chooses the nodes itself.
func (w PlaceRequest) DiffersOnlyInContext(i overview.Instance) bool {
	rest := w
	rest.Context = 0
	return !w.ContextMetBy(i) && rest.MetBy(i) && len(w.Required) == 0 && w.Sharding == "" && w.Transport == ""
}

func (w PlaceRequest) query() string {
	query := url.Values{}
	for name, value := range map[string]string{
		"model_id": string(w.Model), "draft_model": string(w.Draft), "sharding": w.Sharding, "instance_meta": w.Transport,
		"min_nodes": strconv.Itoa(w.MinNodes), "context_length": strconv.Itoa(w.Context),
	} {
		if value != "" && value != "0" {
			query.Set(name, value)
		}
	}
	for _, node := range w.Required {
		query.Add("node_ids", string(node))
	}
	return "?" + query.Encode()
}

// Place has the cluster serve a model until it is unloaded.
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

// Unload ends an instance and its requests. One that is gone already is no error.
func (c *Client) Unload(ctx context.Context, id cluster.InstanceID) error {
	err := c.call(ctx, http.MethodDelete, "/instance/"+url.PathEscape(string(id)), nil, &struct{}{})
	if Refused(err, http.StatusNotFound) {
		return nil
	}
	return err
}
