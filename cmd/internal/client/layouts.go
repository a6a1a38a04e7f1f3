package client

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"exo/core/cluster"
	"exo/http/overview"
)

// A Layout is one way to place a model.
type Layout struct {
	overview.Instance
	posted json.RawMessage
}

// An Obstacle is why some way to place a model does not work.
type Obstacle struct {
	Way    string `json:"way"`
	RDMA   bool   `json:"rdma"`
	Reason string `json:"reason"`
}

// Choice returns the layout that placement would take. It lacks memory and speed.
func (c *Client) Choice(ctx context.Context, request PlaceRequest) (Layout, error) {
	var posted json.RawMessage
	if err := c.call(ctx, http.MethodGet, "/instance/placement"+request.query(), nil, &posted); err != nil {
		return Layout{}, err
	}
	return readLayout(posted)
}

// Layouts returns the best layout for each way to split and each number of nodes, and why no more work.
func (c *Client) Layouts(ctx context.Context, request PlaceRequest) (layouts []Layout, obstacles []Obstacle, err error) {
	var reply struct {
		Previews []struct {
			Sharding, Error string
			Instance        json.RawMessage
			Transport       string                   `json:"instance_meta"`
			Memory          map[cluster.NodeID]int64 `json:"memory_delta_by_node"`
			Speed           float64                  `json:"predicted_tokens_per_second"`
			Total           float64                  `json:"predicted_total_tokens_per_second"`
		}
	}
	if err := c.call(ctx, http.MethodGet, "/instance/previews"+request.query(), nil, &reply); err != nil {
		return nil, nil, err
	}
	for _, p := range reply.Previews {
		if p.Error != "" {
			if !slices.ContainsFunc(obstacles, func(o Obstacle) bool { return o.Reason == p.Error }) {
				obstacles = append(obstacles, Obstacle{Way: p.Sharding, RDMA: p.Transport == RDMA, Reason: p.Error})
			}
			continue
		}
		layout, err := readLayout(p.Instance)
		if err != nil {
			return nil, nil, err
		}
		layout.PredictedTokensPerSecond, layout.PredictedTotalTokensPerSecond = p.Speed, p.Total
		for rank, shard := range layout.Shards {
			layout.Shards[rank].Bytes = p.Memory[shard.Node]
		}
		// On one node every way is the same way.
		if !slices.ContainsFunc(layouts, func(l Layout) bool { return l.Split() == layout.Split() }) {
			layouts = append(layouts, layout)
		}
	}
	return layouts, obstacles, nil
}

var errLayout = errors.New("the node described a layout that this release cannot read")

// readLayout takes an instance in Python exo's shape, where a variant is an object with one key.
func readLayout(posted json.RawMessage) (Layout, error) {
	var variants map[string]struct {
		InstanceID       cluster.InstanceID
		ShardAssignments struct {
			ModelID       cluster.ModelID
			NodeToRunner  map[cluster.NodeID]string
			RunnerToShard map[string]map[string]struct{ DeviceRank, StartLayer, EndLayer, NLayers int }
		}
	}
	if json.Unmarshal(posted, &variants) != nil || len(variants) != 1 {
		return Layout{}, errLayout
	}
	l := Layout{posted: posted}
	for tag, instance := range variants {
		a := instance.ShardAssignments
		l.ID, l.Model, l.RDMA, l.Shards = instance.InstanceID, a.ModelID, tag == "MlxJacclInstance", make([]overview.Shard, len(a.NodeToRunner))
		for node, runner := range a.NodeToRunner {
			for kind, shard := range a.RunnerToShard[runner] {
				if shard.DeviceRank < 0 || shard.DeviceRank >= len(l.Shards) {
					return Layout{}, errLayout
				}
				l.Layers, l.Tensor = shard.NLayers, kind == "TensorShardMetadata"
				l.Shards[shard.DeviceRank] = overview.Shard{Node: node, StartLayer: shard.StartLayer, EndLayer: shard.EndLayer}
			}
		}
	}
	return l, nil
}
