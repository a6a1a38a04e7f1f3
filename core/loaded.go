package core

import (
	"cmp"
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/internal/worker"
)

// A LoadedModel sums up the assigned instances of one model.
type LoadedModel struct {
	// Card has the shortest context limit among the instances.
	Card cluster.Card
	// Bytes is the memory reserved for all its shards, and GPUBytes the part of that on GPUs.
	Bytes, GPUBytes int64
	// OnDemand says that all the instances are on demand.
	OnDemand bool
	// If it Expires, it is unloaded after ExpiresIn, unless a request comes first.
	ExpiresIn time.Duration
	Expires   bool
}

// Loaded returns the models that have an assigned instance.
func (v View) Loaded() []LoadedModel {
	var models []LoadedModel
	for instance, spec := range v.State.Specs() {
		if instance.Assignment == nil {
			continue
		}
		i := slices.IndexFunc(models, func(m LoadedModel) bool { return m.Card.Model == spec.Card.Model })
		if i < 0 {
			i, models = len(models), append(models, LoadedModel{Card: spec.Card, OnDemand: true, Expires: true})
		}
		model := &models[i]
		if limit := spec.ContextLimit(); limit > 0 {
			model.Card.ContextLength = min(limit, cmp.Or(model.Card.ContextLength, limit))
		}
		for _, shard := range instance.Assignment.Shards {
			model.Bytes += shard.Bytes
			if shard.Format == cluster.GGUF {
				model.GPUBytes += shard.GPUBytes
			} else if slices.ContainsFunc(v.Nodes, func(n NodeView) bool { return n.Member == shard.Member && n.Status.Profile.Backend != cluster.CPU }) {
				model.GPUBytes += shard.Bytes
			}
		}
		left, expires := v.TimeLeft(instance)
		model.OnDemand = model.OnDemand && instance.OnDemand != nil
		model.ExpiresIn, model.Expires = max(model.ExpiresIn, left), model.Expires && expires
	}
	return models
}

// ContextInMemory estimates the longest request that every assigned instance of a model has memory for now. It
// is zero if there is none.
func (v View) ContextInMemory(model cluster.ModelID) (tokens int) {
	for instance, spec := range v.State.Specs() {
		if spec.Card.Model != model || instance.Assignment == nil {
			continue
		}
		reserved := int64(ContextOf(spec))
		for _, shard := range instance.Assignment.Shards {
			i := slices.IndexFunc(v.Nodes, func(n NodeView) bool { return n.Member == shard.Member })
			if i < 0 || shard.CacheBytes < reserved {
				continue
			}
			// A runner hears of its budget only when that changes by a sixteenth, and keeps hidden states in it too.
			spare := worker.BurstBudget(shard, v.State, v.Nodes[i].Memory, &v.Nodes[i].Status) / 8 * 7
			fits := int(min(reserved+spare/(shard.CacheBytes/reserved), cluster.MaxContext))
			tokens = min(fits, cmp.Or(tokens, fits))
		}
	}
	return tokens
}

// TimeLeft returns how long an instance stays if no more requests come, and whether it expires at all. A
// busy instance has its whole keep-alive left.
func (v View) TimeLeft(instance cluster.Instance) (left time.Duration, expires bool) {
	if instance.OnDemand == nil {
		return 0, false
	}
	since, idle := v.idle.Since(instance.ID)
	if !idle {
		since = v.now
	}
	return instance.OnDemand.TimeLeft(v.now.Sub(since))
}
