package core

import (
	"slices"
	"time"

	"exo/core/wire"
)

// A LoadedModel sums up the assigned instances of one model.
type LoadedModel struct {
	Card wire.Card
	// Bytes is the memory promised to all its shards, and GPUBytes the part of that on GPUs.
	Bytes, GPUBytes int64
	// OnDemand says that none of the instances was placed on purpose.
	OnDemand bool
	// If it Expires, it is unloaded after ExpiresIn, unless a request comes first.
	ExpiresIn time.Duration
	Expires   bool
}

// Loaded returns the models that have an assigned instance.
func (v View) Loaded() []LoadedModel {
	var models []LoadedModel
	for _, instance := range v.State.Instances {
		wish := v.State.Wish(instance.ID)
		if wish == nil || instance.Assignment == nil {
			continue
		}
		i := slices.IndexFunc(models, func(m LoadedModel) bool { return m.Card.Model == wish.Card.Model })
		if i < 0 {
			i, models = len(models), append(models, LoadedModel{Card: wish.Card})
		}
		for _, shard := range instance.Assignment.Shards {
			models[i].Bytes += shard.Bytes
			if slices.ContainsFunc(v.Nodes, func(n NodeView) bool { return n.Member == shard.Member && n.Reading.Profile.Backend != wire.CPU }) {
				models[i].GPUBytes += shard.Bytes
			}
		}
	}
	return models
}
