package client

import (
	"context"
	"net/http"

	"exo/core/cluster"
	"exo/http/overview"
)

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
		Draft   cluster.ModelID   `json:"draft_model,omitempty"`
	}{layout, request.Context, request.Draft}, &struct{}{})
}
