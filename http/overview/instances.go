package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"exo/core"
	"exo/core/cluster"
)

// An Instance is one deployment of a model, placed or not.
type Instance struct {
	ID     cluster.InstanceID `json:"id"`
	Model  cluster.ModelID    `json:"model"`
	Draft  cluster.ModelID    `json:"draft"`
	Engine string             `json:"engine"`
	State  core.Condition     `json:"state"`
	// Activity says in a few words what it is doing, or waiting for.
	Activity string `json:"activity"`
	// Progress is from 0 to 1 while it downloads or loads, and otherwise null.
	Progress *float64 `json:"progress"`
	Layers   int      `json:"layers"`
	Tensor   bool     `json:"tensor"`
	RDMA     bool     `json:"rdma"`
	Shards   []Shard  `json:"shards"`
	// MovingTo are the shards that will take over once they are ready, if it is moving.
	MovingTo []Shard `json:"moving_to,omitempty"`
	// ContextLength is how many tokens of KV cache it reserves.
	ContextLength int `json:"context_length"`
	// ContextLimit is the most tokens that a request may have, or zero if that is not known.
	ContextLimit int `json:"context_limit"`
	// KVBits is the size of each element of its KV cache. It is zero in a preview.
	KVBits int `json:"kv_bits"`
	// Embeds marks an embedding model. Neither it, a reranker nor a speech model Chats.
	Embeds bool `json:"embeds"`
	Chats  bool `json:"-"`

	// Role is "prefill", "decode" or "prefill and decode" if it is in a link.
	Role string `json:"role"`
	// LinkProblem says why it could take no part in a link, whether or not it is in one.
	LinkProblem string `json:"-"`
	OnDemand    bool   `json:"on_demand"`
	// ExpiresInSeconds is null unless an idle timeout will unload it.
	ExpiresInSeconds *int64 `json:"expires_in_seconds"`
	// These predict one stream's speed, and the throughput with full batches. They are zero until the nodes
	// are profiled.
	PredictedTokensPerSecond      float64 `json:"predicted_tokens_per_second"`
	PredictedTotalTokensPerSecond float64 `json:"predicted_total_tokens_per_second"`
	Running                       int     `json:"running"`
	Waiting                       int     `json:"waiting"`
	// CacheUse is from 0 to 1.
	CacheUse float64 `json:"cache_use"`
}

// A Shard is one rank: layers [StartLayer, EndLayer), or with tensor parallelism a slice of each.
type Shard struct {
	Node       cluster.NodeID `json:"node"`
	StartLayer int            `json:"start_layer"`
	EndLayer   int            `json:"end_layer"`
	Bytes      int64          `json:"bytes"`
	Phase      cluster.Phase  `json:"phase"`
	// GPUBytes is the part of a GGUF shard that is on its node's GPUs.
	GPUBytes int64 `json:"gpu_bytes,omitempty"`
}

// Layout converts an assignment to an Instance that has no run-time state.
func Layout(card cluster.Card, a cluster.Assignment) Instance {
	i := Instance{ID: a.Instance, Model: card.Model, Engine: engineOf(card.Format), Layers: card.Layers, Tensor: a.Tensor, RDMA: a.RDMA(), Shards: []Shard{}}
	if a.TokenTime > 0 {
		i.PredictedTokensPerSecond = 1 / a.TokenTime.Seconds()
	}
	if a.BusyTokenTime > 0 {
		i.PredictedTotalTokensPerSecond = 1 / a.BusyTokenTime.Seconds()
	}
	for _, shard := range a.Shards {
		i.Shards = append(i.Shards, Shard{Node: shard.Node, StartLayer: shard.StartLayer, EndLayer: shard.EndLayer, Bytes: shard.Bytes, GPUBytes: shard.GPUBytes})
	}
	return i
}

// Split says how the instance is spread, as in "pipeline over 2 nodes".
func (i Instance) Split() string {
	kind, transport := "pipeline", ""
	if i.Tensor {
		kind = "tensor split"
	}
	if last := len(i.Shards) - 1; !i.Tensor && last > 0 && i.Shards[last].StartLayer == 0 {
		kind = "a pipeline for each prompt"
	}
	if i.RDMA {
		transport = ", by RDMA"
	}
	switch len(i.Shards) {
	case 0:
		return "not placed"
	case 1:
		return "one node"
	}
	return fmt.Sprintf("%s over %d nodes%s", kind, len(i.Shards), transport)
}

// On reports whether the instance has a shard on a node.
func (i Instance) On(node cluster.NodeID) bool {
	return slices.ContainsFunc(i.Shards, func(s Shard) bool { return s.Node == node })
}

// Cache describes a quantized KV cache, as in "8-bit KV cache". It is empty for any other.
func (i Instance) Cache() string {
	if i.KVBits == 0 || i.KVBits == cluster.PlainKVBits {
		return ""
	}
	return fmt.Sprintf("%d-bit KV cache", i.KVBits)
}

// Holds says what one of the instance's shards has, as in "layers 0–14".
func (i Instance) Holds(shard Shard) string {
	switch {
	case i.Tensor:
		return fmt.Sprintf("1/%d of each layer", len(i.Shards))
	case shard.EndLayer-shard.StartLayer == 1:
		return fmt.Sprintf("layer %d", shard.StartLayer)
	}
	return fmt.Sprintf("layers %d–%d", shard.StartLayer, shard.EndLayer-1)
}

func (c Cluster) instances(view core.View) []Instance {
	all := []Instance{}
	for instance, spec := range view.State.Specs() {
		a := cmp.Or(instance.Assignment, &cluster.Assignment{})
		i := Layout(spec.Card, *a)
		i.ID, i.State, i.OnDemand = instance.ID, view.Condition(instance.ID), instance.OnDemand != nil
		i.ContextLength, i.ContextLimit, i.Embeds = core.ContextOf(spec), spec.ContextLimit(), spec.Card.Kind == cluster.EmbeddingModel
		i.Chats = !spec.Card.Kind.Whole()
		i.KVBits, i.Role = spec.CacheBits(), role(view.State.Roles(instance.ID))
		i.LinkProblem = view.LinkProblem(instance.ID)
		if spec.Draft != nil {
			i.Draft = spec.Draft.Model
		}
		if left, expires := view.TimeLeft(instance); expires {
			i.ExpiresInSeconds = new(int64(left.Seconds()))
		}
		loaded := 0
		for rank := range a.Shards {
			report, _ := view.Report(a, rank)
			i.Shards[rank].Phase = cmp.Or(report.Phase, cluster.Preparing)
			loaded += report.LayersLoaded
			if rank == 0 {
				i.Running, i.Waiting, i.CacheUse = report.Load.Running, report.Load.Waiting, float64(report.Load.CacheUse)/1000
			}
		}
		if instance.Next != nil {
			i.MovingTo = Layout(spec.Card, *instance.Next).Shards
			for rank := range i.MovingTo {
				report, _ := view.Report(instance.Next, rank)
				i.MovingTo[rank].Phase = cmp.Or(report.Phase, cluster.Preparing)
			}
		}
		switch i.State {
		case core.Starting:
			i.Activity, i.Progress = c.startUp(i, loaded)
		case core.Ready:
			i.Activity = serving(i) + c.moving(i)
		default:
			i.Activity = c.withNames(cmp.Or(instance.Message, "waiting for the master"))
		}
		all = append(all, i)
	}
	return all
}

func serving(i Instance) string {
	switch {
	case i.Running == 0 && i.Waiting == 0:
		return "idle"
	case i.Waiting > 0:
		return fmt.Sprintf("answering %d, with %d waiting", i.Running, i.Waiting)
	}
	return "answering " + Count(i.Running, "request")
}

func (c Cluster) moving(i Instance) string {
	if len(i.MovingTo) == 0 {
		return ""
	}
	var names []string
	for _, shard := range i.MovingTo {
		names = append(names, c.Name(shard.Node))
	}
	return ", and moving to " + strings.Join(names, ", ")
}

// startUp describes the rank that is furthest behind, since the others wait for it.
func (c Cluster) startUp(i Instance, layersLoaded int) (activity string, progress *float64) {
	var done, total, rate int64
	var layers int
	phases := map[cluster.Phase]bool{}
	for _, shard := range i.Shards {
		phases[shard.Phase] = true
		layers += shard.EndLayer - shard.StartLayer
		for _, model := range []cluster.ModelID{i.Model, i.Draft} {
			if held, _ := c.Copy(shard.Node, model); held.State == Downloading {
				done, total, rate = done+held.Bytes, total+held.TotalBytes, rate+held.BytesPerSecond
			}
		}
	}
	switch {
	case phases[cluster.Failed]:
		return "restarting after a failure", nil
	case done < total:
		return fmt.Sprintf("downloading, %s of %s at %s", Size(done), Size(total), Rate(rate)), new(float64(done) / float64(total))
	case phases[cluster.Preparing]:
		return "preparing the engine, which takes minutes only the first time", nil
	case phases[cluster.Prepared] || phases[cluster.Starting] || phases[cluster.Connecting]:
		return "starting", nil
	case phases[cluster.Loading]:
		return "loading", new(min(float64(layersLoaded)/float64(max(layers, 1)), 1))
	}
	return "warming up", nil
}
