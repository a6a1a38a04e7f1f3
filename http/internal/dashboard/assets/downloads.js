// The buttons that act on one node's copy of a model.

import { call, inPath } from "./api.js";
import { confirmed, handle } from "./dom.js";

handle({
  async "start-download"(data, source) {
    const shardMetadata = { PipelineShardMetadata: { modelCard: { modelId: data("model") } } };
    await call("/download/start", { body: { targetNodeId: data("node"), shardMetadata } });
    source.closest("dialog")?.close();
    location.hash = "/downloads";
  },
  "pause-download": (data) =>
    call("/download/cancel", { body: { targetNodeId: data("node"), modelId: data("model") } }),
  async "delete-files"(data) {
    const path = `/download/${encodeURIComponent(data("node"))}/${inPath(data("model"))}`;
    if (await confirmed(`Delete the files of ${data("model")} from ${data("name")}?`, "Delete")) {
      await call(path, { method: "DELETE" });
    }
  },
});
