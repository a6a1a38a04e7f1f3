package client

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"exo/core/cluster"
	"exo/http/overview"
)

// A Meaning is what a name stands for. Alias is set only if it is one.
type Meaning struct {
	ID    cluster.ModelID `json:"id"`
	Alias string          `json:"alias"`
	// Base is the model that runs, if the name has an adapter.
	Base cluster.ModelID `json:"base"`
}

// Runs returns the model that has to be loaded.
func (m Meaning) Runs() cluster.ModelID { return cmp.Or(m.Base, m.ID) }

// Name returns what a request should say, so that it gets an alias's defaults.
func (m Meaning) Name() cluster.ModelID {
	if m.Alias != "" {
		return cluster.ModelID(m.Alias)
	}
	return m.ID
}

// Resolve returns what a name means in a request.
func (c *Client) Resolve(ctx context.Context, name string) (meaning Meaning, err error) {
	err = c.call(ctx, http.MethodGet, "/models/resolve?model="+url.QueryEscape(name), nil, &meaning)
	return meaning, err
}

// Lookup is [Client.Model] for a name that may be an alias.
func (c *Client) Lookup(ctx context.Context, view overview.Cluster, name string) (Meaning, error) {
	if meaning, _ := c.Resolve(ctx, name); meaning.Alias != "" || meaning.Base != "" { // After an error, Model gives a better one.
		return meaning, nil
	}
	id, err := c.Model(ctx, view, name)
	return Meaning{ID: id}, err
}

// Describe describes a model or an alias.
func (c *Client) Describe(ctx context.Context, name cluster.ModelID) (description overview.Description, err error) {
	err = c.call(ctx, http.MethodGet, "/models/show?model="+url.QueryEscape(string(name)), nil, &description)
	return description, err
}

// Aliases lists the aliases.
func (c *Client) Aliases(ctx context.Context) (aliases []overview.Alias, err error) {
	err = c.call(ctx, http.MethodGet, "/v1/aliases", nil, &aliases)
	return aliases, err
}

// AliasesByModel returns the aliases of the models that can answer. Unlike [Client.Aliases], it works with any key.
func (c *Client) AliasesByModel(ctx context.Context) (map[cluster.ModelID][]string, error) {
	var page struct {
		Data []struct {
			ID      string
			AliasOf cluster.ModelID `json:"alias_of"`
		}
	}
	aliases, err := map[cluster.ModelID][]string{}, c.call(ctx, http.MethodGet, "/v1/models", nil, &page)
	for _, entry := range page.Data {
		if entry.AliasOf != "" {
			aliases[entry.AliasOf] = append(aliases[entry.AliasOf], entry.ID)
		}
	}
	return aliases, err
}

// SetAlias makes or replaces an alias, and returns it as the cluster has it.
func (c *Client) SetAlias(ctx context.Context, alias overview.Alias) (made overview.Alias, err error) {
	err = c.call(ctx, http.MethodPost, "/v1/aliases", alias, &made)
	return made, err
}

// RemoveAlias removes an alias.
func (c *Client) RemoveAlias(ctx context.Context, name string) error {
	return c.call(ctx, http.MethodDelete, "/v1/aliases/"+url.PathEscape(name), nil, new(any))
}
