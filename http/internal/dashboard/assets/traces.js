// The list of traces, and which of them is open.

import { call, json, showIfForbidden, StatusError } from "./api.js";
import { button, byId, confirmed, handle, make, saveFile } from "./dom.js";
import { lanesOf } from "./lanes.js";
import { refreshWhileShown } from "./live.js";
import { arrange } from "./markup.js";

/** @typedef {{taskId: string, modelId: string, createdAt: string}} Entry */

const [list, card] = [byId("traces"), byId("trace")];

/** @type {Entry[]} */
let entries = [];
/** @type {Map<string, HTMLElement>} */
let rows = new Map();
let none = "";
/** The trace that is open. A newer one does not displace it. */
let chosen = "";
/** The trace that the card shows. */
let drawn = "";

/** @param {string} id If it is empty, the newest is opened. */
export async function showTraces(id) {
  const { tracing } = await json("/v1/feature-flags");
  none = tracing ? "No request has gone through this node yet." : "Tracing is off. Start this node with --trace.";
  [chosen, drawn] = [id, ""];
  await refresh().catch((error) => showIfForbidden(list, error));
  if (!id) return;
  rows.get(id)?.scrollIntoView({ block: "nearest" });
  card.scrollIntoView({ block: "nearest" });
}

refreshWhileShown(list, refresh, 2_000);

async function refresh() {
  entries = (await json("/v1/traces")).traces;
  chosen ||= entries.at(0)?.taskId ?? "";
  rows = new Map(entries.map((entry) => [entry.taskId, rows.get(entry.taskId) ?? row(entry)]));
  for (const [id, element] of rows) element.ariaCurrent = id === chosen ? "true" : null;
  arrange(list, rows.size > 0 ? [...rows.values()] : [make("li", { className: "empty" }, none)]);
  card.hidden = !chosen;
  const entry = entries.find(({ taskId }) => taskId === chosen);
  if (!entry) showGone();
  else if (drawn !== chosen) await draw(entry);
}

function showGone() {
  drawn = "";
  card.replaceChildren(make("p", { className: "empty" }, "This trace is gone. A node keeps only its latest."));
}

/** @param {string} id */
function pathOf(id) {
  return `/v1/traces/${encodeURIComponent(id)}`;
}

/** @param {Entry} entry */
function row({ taskId, modelId, createdAt }) {
  const link = make("a", { href: `#/traces/${encodeURIComponent(taskId)}` }, new Date(createdAt).toLocaleString());
  const about = make("span", { className: "muted" }, `${modelId} · ${taskId}`);
  return make(
    "li",
    {},
    make("div", { className: "about" }, link, about),
    button("Delete", () => remove([taskId]), "quiet danger"),
  );
}

/** @param {string[]} taskIds */
async function remove(taskIds) {
  await call("/v1/traces/delete", { body: { taskIds } });
  if (taskIds.includes(chosen)) {
    chosen = "";
    if (list.checkVisibility()) history.replaceState(null, "", "#/traces");
  }
  await refresh();
}

/** @param {Entry} entry */
async function draw({ taskId, modelId }) {
  const trace = await json(pathOf(taskId)).catch((error) => {
    if (!(error instanceof StatusError && error.status === 404)) throw error;
  });
  if (taskId !== chosen) return;
  if (!trace) return showGone();
  const { lanes, zoom, took } = lanesOf(trace.traces);
  const download = async () => saveFile(`trace_${taskId}.json`, await (await call(`${pathOf(taskId)}/raw`)).blob());
  drawn = taskId;
  card.replaceChildren(
    make(
      "header",
      {},
      make("h2", {}, `${modelId} · ${took}`),
      make("span", { className: "muted" }, taskId),
      make("label", { className: "inline end" }, "Zoom", zoom),
      button("Download for Perfetto", download),
    ),
    lanes,
  );
}

handle({
  async "delete-traces"() {
    if (!await confirmed("Delete every trace on this node?", "Delete all")) return;
    await refresh();
    await remove([...rows.keys()]);
  },
});
