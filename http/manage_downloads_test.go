package http

import (
	"context"
	"testing"

	"exo/core/wire"
)

func TestDownloadRoutesAnswerWithTheNodesOutcome(t *testing.T) {
	node := &fakeNode{}
	var got []wire.Verb
	node.config.Order = func(_ context.Context, to wire.NodeID, order wire.Order) error {
		if got = append(got, order.Verb); to != "a" || order.Card.Model != "org/model" {
			return &wire.Refusal{Code: wire.NotFound, Reason: "nothing there"}
		} else if order.Verb == wire.DeleteFiles {
			return &wire.Refusal{Code: wire.Conflict, Reason: "in use"}
		}
		return nil
	}
	wantKeys(t, node.call(t, "POST", "/download/cancel", `{"targetNodeId": "a", "modelId": "org/model"}`, 200), "", "commandId")
	node.call(t, "POST", "/download/cancel", `{"targetNodeId": "b", "modelId": "org/model"}`, 404)
	node.call(t, "POST", "/download/cancel", `{"modelId": "org/model"}`, 422)
	wantJSON(t, node.call(t, "DELETE", "/download/a/org%2Fmodel", "", 409), "error.message", `"in use"`)
	wantEqual(t, got, []wire.Verb{wire.CancelDownload, wire.CancelDownload, wire.DeleteFiles})
}

func TestStateShowsFailedAndPendingDownloads(t *testing.T) {
	node := answering().holding()
	self := &node.view.Nodes[0]
	node.view.Self, self.Node, self.Reading.Profile.Backend = "a", "a", wire.CPU
	self.Reading.Setbacks = []wire.Setback{{Model: "org/gated", Err: "no access"}, {Model: "org/paused"}}
	self.Reading.Shelf.Parts = []wire.Part{{Card: wire.Card{Model: "org/gated"}}, {Card: wire.Card{Model: "org/paused"}, Bytes: 3, Total: 9}}
	wantJSON(t, node.call(t, "GET", "/state/downloads/a", "", 200), "0.DownloadFailed.errorMessage", `"no access"`,
		"1.DownloadPending.downloaded.inBytes", "3", "1.DownloadPending.shardMetadata.PipelineShardMetadata.modelCard.modelId", `"org/paused"`)
}
