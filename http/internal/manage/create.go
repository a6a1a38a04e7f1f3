package manage

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"slices"

	"exo/core/cluster"
	"exo/http/internal/jsonio"
)

// validID matches the ids that callers may choose, which must be safe in a URL path.
var validID = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

type createRequest struct {
	Instance      json.RawMessage `json:"instance"`
	ContextLength *int            `json:"context_length"`
	KVBits        *int            `json:"kv_bits"`
	DraftModel    cluster.ModelID `json:"draft_model"`
}

// postedInstance has the fields that are used from a posted instance. The node looks up the card itself,
// and the master chooses the addresses.
type postedInstance struct {
	ID           string `json:"instance_id"`
	JacclDevices []any  `json:"jaccl_devices"`
	Assignments  struct {
		Model         cluster.ModelID            `json:"model_id"`
		RunnerToShard map[string]json.RawMessage `json:"runner_to_shard"`
		NodeToRunner  map[cluster.NodeID]string  `json:"node_to_runner"`
	} `json:"shard_assignments"`
}

type postedShard struct {
	Rank       int `json:"device_rank"`
	StartLayer int `json:"start_layer"`
	EndLayer   int `json:"end_layer"`
}

func (api API) createInstance(ctx context.Context, request createRequest) (any, error) {
	model, place, err := request.read()
	if err != nil {
		return nil, malformed("body", err)
	}
	return api.placePinned(ctx, place, "instance.shardAssignments.modelId", model, request.DraftModel)
}

// placePinned adds the cards to a command with pinned shards, and submits it. field names the model in
// errors.
func (api API) placePinned(ctx context.Context, place *cluster.Place, field string, model, draft cluster.ModelID) (_ any, err error) {
	if place.Card, err = api.cardNamedBy(ctx, field, model); err != nil {
		return nil, err
	}
	if err := checkAgainstCard(place); err != nil {
		return nil, malformed("body", err)
	}
	if place.Draft, err = api.draft(ctx, draft); err != nil {
		return nil, err
	}
	return api.place(ctx, place)
}

// read returns the model, and a command that lacks only its card.
func (c createRequest) read() (cluster.ModelID, *cluster.Place, error) {
	if err := cmp.Or(jsonio.Required("instance", c.Instance), checkCache(c.ContextLength, c.KVBits)); err != nil {
		return "", nil, err
	}
	var posted postedInstance
	tag, err := untag(jsonio.Marshal(snakeCase(c.Instance)), "instance", &posted, ringTag, jacclTag)
	switch {
	case err != nil:
		return "", nil, err
	case !validID.MatchString(posted.ID):
		return "", nil, jsonio.Invalid("instance.instanceId", "must be a UUID, or up to 128 letters, digits, dots and dashes")
	case posted.Assignments.Model == "":
		return "", nil, jsonio.Invalid("instance.shardAssignments.modelId", "is required")
	}
	place := &cluster.Place{Instance: cluster.InstanceID(posted.ID), MinNodes: len(posted.Assignments.NodeToRunner)}
	setCache(&place.Options, c.ContextLength, c.KVBits)
	place.RDMA = tag == jacclTag || (tag == "" && posted.JacclDevices != nil)
	place.Layout, place.Tensor, err = posted.pins()
	return posted.Assignments.Model, place, err
}

// pins returns the shards in rank order, and whether they are tensor parallel.
func (p postedInstance) pins() (pins []cluster.Pin, tensor bool, err error) {
	const field = "instance.shardAssignments"
	a := p.Assignments
	if len(a.NodeToRunner) == 0 || len(a.NodeToRunner) != len(a.RunnerToShard) {
		return nil, false, jsonio.Invalid(field, "must have a node and a shard for each runner, and at least one runner")
	}
	pins = make([]cluster.Pin, len(a.NodeToRunner))
	for node, runner := range a.NodeToRunner {
		data, ok := a.RunnerToShard[runner]
		if !ok || !validID.MatchString(runner) {
			return nil, false, jsonio.Invalid(field+".nodeToRunner", "%.40q must be an id that runnerToShard has", runner)
		}
		var shard postedShard
		tag, err := untag(data, field+".runnerToShard."+runner, &shard, pipelineTag, tensorTag, cfgTag)
		if err != nil {
			return nil, false, err
		}
		if shard.Rank < 0 || shard.Rank >= len(pins) || pins[shard.Rank].Runner != "" {
			return nil, false, jsonio.Invalid(field+".runnerToShard", "must have each deviceRank from 0 to %d once", len(pins)-1)
		}
		pins[shard.Rank] = cluster.Pin{Node: node, StartLayer: shard.StartLayer, EndLayer: shard.EndLayer, Runner: runner}
		// Without a tag, a later rank that starts at layer 0 implies tensor parallelism.
		tensor = tensor || tag == tensorTag || (tag == "" && shard.Rank > 0 && shard.StartLayer == 0)
	}
	return pins, tensor, nil
}

// untag decodes a value that may be wrapped in one of the tags, and returns the one that it has.
func untag(data json.RawMessage, field string, value any, tags ...string) (tag string, err error) {
	var wrapper map[string]json.RawMessage
	if err := jsonio.Decode(data, field, &wrapper); err != nil {
		return "", err
	}
	for key, inner := range wrapper {
		if len(wrapper) == 1 && isTag(key) {
			tag, data = key, inner
		}
	}
	if tag != "" && !slices.Contains(tags, tag) {
		return "", jsonio.OneOf(field, tag, tags...)
	}
	return tag, jsonio.Decode(data, field, value)
}
