package http

import (
	"context"
	"testing"

	"exo/core/cluster"
)

func TestDownloadRoutesAnswerWithTheNodesOutcome(t *testing.T) {
	node := &fakeNode{}
	var got []cluster.Action
	node.config.NodeCommand = func(_ context.Context, to cluster.NodeID, command cluster.NodeCommand) error {
		if got = append(got, command.Action); to != "a" || command.Card.Model != "org/model" {
			return &cluster.StatusError{Code: cluster.NotFound, Reason: "nothing there"}
		} else if command.Action == cluster.DeleteFiles {
			return &cluster.StatusError{Code: cluster.Conflict, Reason: "in use"}
		}
		return nil
	}
	wantKeys(t, node.call(t, "POST", "/download/cancel", `{"targetNodeId": "a", "modelId": "org/model"}`, 200), "", "commandId")
	node.call(t, "POST", "/download/cancel", `{"targetNodeId": "b", "modelId": "org/model"}`, 404)
	node.call(t, "POST", "/download/cancel", `{"modelId": "org/model"}`, 422)
	wantJSON(t, node.call(t, "DELETE", "/download/a/org%2Fmodel", "", 409), "error.message", `"in use"`)
	wantEqual(t, got, []cluster.Action{cluster.CancelDownload, cluster.CancelDownload, cluster.DeleteFiles})
}

func TestStateShowsFailedAndPendingDownloads(t *testing.T) {
	node := answering().holding()
	self := &node.view.Nodes[0]
	node.view.Self, self.Node, self.Status.Profile.Backend = "a", "a", cluster.CPU
	self.Status.DownloadFailures = []cluster.DownloadFailure{{Model: "org/gated", Err: "no access"}, {Model: "org/paused"}}
	self.Status.Inventory.Partial = []cluster.PartialModel{{Card: cluster.Card{Model: "org/gated"}}, {Card: cluster.Card{Model: "org/paused"}, Bytes: 3, Total: 9}}
	wantJSON(t, node.call(t, "GET", "/state/downloads/a", "", 200), "0.DownloadFailed.errorMessage", `"no access"`,
		"1.DownloadPending.downloaded.inBytes", "3", "1.DownloadPending.shardMetadata.PipelineShardMetadata.modelCard.modelId", `"org/paused"`)
}
