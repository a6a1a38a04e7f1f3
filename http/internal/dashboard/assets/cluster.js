// The buttons that act on instances, requests and nodes.

import { call } from "./api.js";
import { byId, confirmed, handle } from "./dom.js";

/** @param {string} node */
function drainPath(node) {
  return `/v1/nodes/${encodeURIComponent(node)}/drain`;
}

handle({
  "full-screen": () => document.fullscreenElement ? document.exitFullscreen() : byId("stage").requestFullscreen(),
  "cancel-request": (data) => call(`/v1/cancel/${encodeURIComponent(data("request"))}`, { method: "POST" }),
  async "unload"(data) {
    const path = `/instance/${encodeURIComponent(data("instance"))}`;
    if (await confirmed(`Unload ${data("model")}? Its answers end, and its files stay.`, "Unload")) {
      await call(path, { method: "DELETE" });
    }
  },
  async "drain"(data) {
    const path = drainPath(data("node"));
    if (await confirmed(`Drain ${data("name")}? Its shards move to other nodes, and answers go on.`, "Drain")) {
      await call(path, { method: "POST" });
    }
  },
  "undo-drain": (data) => call(drainPath(data("node")), { method: "DELETE" }),
});
