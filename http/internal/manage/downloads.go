package manage

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"

	"exo/core"
	"exo/core/wire"
	"exo/http/internal/jsonio"
	"exo/http/internal/route"
)

func (api API) downloadRoutes() []route.Route {
	return route.Refusing(writeError, []route.Route{
		{Method: http.MethodPost, Path: "/download/start", Serve: reading(api.startDownload), Body: startRequest{}, Summary: "Download a model to a node"},
		{Method: http.MethodPost, Path: "/download/cancel", Serve: reading(api.cancelDownload), Body: cancelRequest{}, Summary: "Stop a download, and keep what has arrived"},
		{Method: http.MethodDelete, Path: "/download/:node/*model", Serve: replying(api.deleteDownload), Summary: "Delete a model's files from a node"},
	})
}

type startRequest struct {
	Node wire.NodeID `json:"targetNodeId"`
	// Of the shard, under whatever tag, only the model counts.
	Shard map[string]struct {
		Card struct {
			Model wire.ModelID `json:"modelId"`
		} `json:"modelCard"`
	} `json:"shardMetadata"`
}

type cancelRequest struct {
	Node  wire.NodeID  `json:"targetNodeId"`
	Model wire.ModelID `json:"modelId"`
}

func (api API) startDownload(ctx context.Context, body startRequest) (any, error) {
	shards := slices.Collect(maps.Values(body.Shard))
	if len(shards) != 1 || shards[0].Card.Model == "" {
		return nil, malformed("body", jsonio.Invalid("shardMetadata", "must be one tagged shard, with modelCard.modelId"))
	}
	card, err := api.cardNamedBy(ctx, "shardMetadata", shards[0].Card.Model)
	if err != nil {
		return nil, err
	}
	return api.order(ctx, body.Node, wire.StartDownload, card)
}

func (api API) cancelDownload(ctx context.Context, body cancelRequest) (any, error) {
	if body.Model == "" {
		return nil, malformed("body", jsonio.Invalid("modelId", "is required"))
	}
	return api.order(ctx, body.Node, wire.CancelDownload, wire.Card{Model: body.Model})
}

func (api API) deleteDownload(r *http.Request) (any, error) {
	model := wire.ModelID(strings.TrimPrefix(route.Param(r, "model"), "/"))
	return api.order(r.Context(), wire.NodeID(route.Param(r, "node")), wire.DeleteFiles, wire.Card{Model: model})
}

func (api API) order(ctx context.Context, node wire.NodeID, verb wire.Verb, card wire.Card) (any, error) {
	if node == "" {
		return nil, malformed("body", jsonio.Invalid("targetNodeId", "is required"))
	}
	id := wire.CommandID(uuid.NewString())
	err := api.Order(ctx, node, wire.Order{ID: id, Verb: verb, Card: card})
	return object{"commandId": id}, err
}

// downloads has one entry for each model of which the node has files, or has failed to get them.
func downloads(node core.NodeView, state wire.State, label labeller) []object {
	list := []object{}
	add := func(tag string, card wire.Card, dir string, body object) {
		body["nodeId"], body["modelDirectory"] = node.Node, dir
		body["shardMetadata"] = taggedShard(label, card, &wire.Assignment{Shards: []wire.Shard{{EndLayer: card.Layers}}}, 0)
		list = append(list, tagged(tag, body))
	}
	for _, local := range node.Reading.Shelf.Models {
		add("DownloadCompleted", local.Card, local.Dir, object{"total": size(local.Bytes), "readOnly": local.ReadOnly})
	}
	listed := func(model wire.ModelID) bool {
		_, ongoing := node.Reading.Download(model)
		return ongoing || node.Reading.Shelf.Holds(model)
	}
	for _, d := range node.Reading.Downloads {
		files := object{}
		for _, f := range d.Each {
			one := wire.Download{Done: f.Done, Total: f.Size, Resumed: f.Resumed, BytesPerSecond: f.BytesPerSecond, Files: 1}
			if f.Stage == wire.FileHeld {
				one.FilesDone = 1
			}
			files[f.Path] = downloadProgress(one, object{})
		}
		add("DownloadOngoing", wishedCard(state, d.Model), d.Dir, object{"downloadProgress": downloadProgress(d, files)})
	}
	var failed []wire.ModelID
	for _, setback := range node.Reading.Setbacks {
		if part, _ := node.Reading.Shelf.Part(setback.Model); setback.Err != "" && !listed(setback.Model) {
			failed = append(failed, setback.Model)
			add("DownloadFailed", wishedCard(state, setback.Model), part.Dir, object{"errorMessage": setback.Err})
		}
	}
	for _, part := range node.Reading.Shelf.Parts {
		if !listed(part.Card.Model) && !slices.Contains(failed, part.Card.Model) {
			add("DownloadPending", part.Card, part.Dir, object{"downloaded": size(part.Bytes), "total": size(part.Total)})
		}
	}
	return list
}

func downloadProgress(d wire.Download, files object) object {
	return object{
		"total": size(d.Total), "downloaded": size(d.Done),
		"totalBytes": size(d.Total), "downloadedBytes": size(d.Done), // The macOS app's names for the same.
		"downloadedThisSession": size(d.Done - d.Resumed), "completedFiles": d.FilesDone, "totalFiles": d.Files,
		"speed": d.BytesPerSecond, "etaMs": d.TimeLeft().Milliseconds(), "files": files,
	}
}

func wishedCard(state wire.State, model wire.ModelID) wire.Card {
	for _, wish := range state.Wishes() {
		switch {
		case wish.Card.Model == model:
			return wish.Card
		case wish.Draft != nil && wish.Draft.Model == model:
			return *wish.Draft
		}
	}
	return wire.Card{Model: model}
}
