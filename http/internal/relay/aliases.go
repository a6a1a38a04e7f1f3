package relay

import (
	"cmp"
	"context"
	"slices"

	"github.com/google/uuid"

	"exo/core/cluster"
)

// Alias returns what an alias stands for, or nil if the name is no alias.
func (n Names) Alias(name string) *cluster.AliasSpec {
	alias, _ := n.view.State.Alias(name)
	return alias.Spec
}

// AliasMaxTokens returns an alias's limit on the answer, or nil, for a route that has a default of its own.
func (r *Relay) AliasMaxTokens(name string) *int {
	if alias, _ := r.Node.View().State.Alias(name); alias.Spec != nil && alias.Spec.MaxTokens > 0 {
		return new(alias.Spec.MaxTokens)
	}
	return nil
}

// Derive returns the spec of a new alias for whatever a name stands for. If that name is another alias, its
// system prompt and defaults fill in what own leaves unset.
func (n Names) Derive(alias, from string, own cluster.AliasSpec) (_ cluster.AliasSpec, err error) {
	if own.Model, err = n.Resolve(from); err != nil {
		return own, err
	}
	// An alias that gives a model defaults under the model's own name is replaced like any other.
	if base := n.Alias(from); base != nil && (cluster.AliasName(alias) != cluster.AliasName(from) || cluster.AliasName(from) != cluster.AliasName(string(own.Model))) {
		own.System, own.MaxTokens, own.Context = cmp.Or(own.System, base.System), cmp.Or(own.MaxTokens, base.MaxTokens), cmp.Or(own.Context, base.Context)
		if FillSampling(&own.Sampling, &base.Sampling); len(own.Stop) == 0 {
			own.Stop = base.Stop
		}
	}
	return own, nil
}

// Base returns the model that runs for a resolved name, which is another if the name has an adapter.
func (n Names) Base(model cluster.ModelID) cluster.ModelID {
	base, _, _ := n.view.Adapted(n.catalog, model) // A request reports the error.
	return cmp.Or(base, model)
}

// Has reports whether a model, or the base for an adapter, is on some member's disk or has an instance spec.
func (n Names) Has(model cluster.ModelID) bool {
	return slices.Contains(n.view.ModelIDs(), n.Base(model))
}

// SetAlias makes or replaces an alias, or without a spec removes it.
func SetAlias(ctx context.Context, node Node, name string, spec *cluster.AliasSpec) error {
	alias := &cluster.Alias{Name: name, Spec: spec}
	if err := alias.Validate(); err != nil { // The master would too, but only after a long name has crossed the mesh.
		return &cluster.StatusError{Code: cluster.Invalid, Reason: err.Error()}
	}
	_, err := node.Submit(ctx, cluster.Command{ID: cluster.CommandID(uuid.NewString()), Alias: alias})
	return err
}

// Template returns a model's chat template, from the first member that has the files. It is empty if there is none.
func Template(ctx context.Context, node Node, model cluster.ModelID) string {
	for _, member := range node.View().Members() {
		if _, partial := member.Status.Inventory.PartialModel(model); !partial && !member.Status.Inventory.Holds(model) {
			continue
		}
		if results, err := node.Query(ctx, member.Node, cluster.Query{Template: model}); err == nil && results[0].Err == "" {
			return results[0].Template
		}
	}
	return ""
}
