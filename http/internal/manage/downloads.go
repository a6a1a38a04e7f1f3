package manage

import (
	"exo/core"
	"exo/core/wire"
	"exo/http/internal/route"
)

func (api API) downloadRoutes() []route.Route { return nil }

func downloads(node core.NodeView, state wire.State) []object {
	list := []object{}
	add := func(tag string, card wire.Card, dir string, body object) {
		body["nodeId"], body["modelDirectory"] = node.Node, dir
		body["shardMetadata"] = taggedShard(card, &wire.Assignment{Shards: []wire.Shard{{EndLayer: card.Layers}}}, 0)
		list = append(list, tagged(tag, body))
	}
	for _, local := range node.Reading.Shelf.Models {
		add("DownloadCompleted", local.Card, local.Dir, object{"total": size(local.Bytes), "readOnly": local.ReadOnly})
	}
	for _, d := range node.Reading.Downloads {
		add("DownloadOngoing", wishedCard(state, d.Model), d.Dir, object{"downloadProgress": object{
			"total": size(d.Total), "downloaded": size(d.Done),
			"totalBytes": size(d.Total), "downloadedBytes": size(d.Done), // The macOS app's names for the same.
			"downloadedThisSession": size(d.Done - d.Resumed), "completedFiles": d.FilesDone, "totalFiles": d.Files,
			"speed": d.BytesPerSecond, "etaMs": d.TimeLeft().Milliseconds(), "files": object{},
		}})
	}
	return list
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
