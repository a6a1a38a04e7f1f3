// The list of traces, and one trace as a lane for each rank.

import { call, json } from "./api.js";
import { button, byId, confirmed, handle, make, saveFile } from "./dom.js";

/** @typedef {{name: string, startUs: number, durationUs: number, rank: number, category: string}} Span */
/** @typedef {{taskId: string, modelId: string, createdAt: string}} Entry */

/** @type {Entry[]} */
let entries = [];

/** @param {string} id */
export async function showTraces(id) {
  const [list, { tracing }] = await Promise.all([json("/v1/traces"), json("/v1/feature-flags")]);
  entries = list.traces;
  const none = tracing ? "No request has gone through this node yet." : "Tracing is off. Start this node with --trace.";
  byId("traces").replaceChildren(...entries.length ? entries.map(row) : [make("li", { className: "empty" }, none)]);
  const entry = entries.find(({ taskId }) => taskId === id) ?? entries.at(0);
  byId("trace").hidden = !entry;
  if (entry) draw(entry, (await json(pathOf(entry))).traces);
}

/** @param {Entry} entry */
function pathOf(entry) {
  return `/v1/traces/${encodeURIComponent(entry.taskId)}`;
}

/** @param {Entry} entry */
function row(entry) {
  const link = make(
    "a",
    { href: `#/traces/${encodeURIComponent(entry.taskId)}` },
    new Date(entry.createdAt).toLocaleString(),
  );
  const about = make("span", { className: "muted" }, `${entry.modelId} · ${entry.taskId}`);
  return make(
    "li",
    {},
    make("div", { className: "about" }, link, about),
    button("Delete", () => remove([entry]), "quiet danger"),
  );
}

/** @param {Entry[]} unwanted */
async function remove(unwanted) {
  await call("/v1/traces/delete", { body: { taskIds: unwanted.map(({ taskId }) => taskId) } });
  await showTraces("");
}

/**
 * @param {Entry} entry
 * @param {Span[]} spans
 */
function draw(entry, spans) {
  const first = spans.reduce((time, span) => Math.min(time, span.startUs), Infinity);
  const wall = spans.reduce((time, span) => Math.max(time, span.startUs + span.durationUs - first), 1);
  const categories = [...new Set(spans.map(({ category }) => category))].sort();
  const ranks = [...Map.groupBy(spans, ({ rank }) => rank)].sort(([a], [b]) => a - b);

  /** @param {Span} span */
  const mark = (span) => {
    const title = `${span.name}: ${duration(span.durationUs)}, at ${duration(span.startUs - first)}`;
    const element = make("i", { className: colourOf(span.category), title });
    element.style.left = `${100 * (span.startUs - first) / wall}%`;
    element.style.width = `${100 * span.durationUs / wall}%`;
    return element;
  };
  /** @param {Span[]} own */
  const totals = (own) =>
    categories.flatMap((category) => {
      const total = own.reduce((sum, span) => sum + (span.category === category ? span.durationUs : 0), 0);
      return total ? make("li", { className: colourOf(category) }, `${category} `, make("b", {}, duration(total))) : [];
    });
  const lanes = make("div", { className: "lanes" });
  for (const [rank, own] of ranks) {
    const lane = make("div", { className: "lane" });
    // The longest first, so that what is nested in a span is drawn over it.
    for (const span of own.toSorted((a, b) => b.durationUs - a.durationUs)) lane.append(mark(span));
    lanes.append(
      make(
        "ul",
        { className: "legend" },
        make("li", { className: "none" }, make("b", {}, `Rank ${rank}`)),
        ...totals(own),
      ),
      lane,
    );
  }

  const zoom = make("input", { type: "range", min: "0", max: "8", step: "any", value: "0", ariaLabel: "Zoom" });
  zoom.oninput = () => lanes.style.setProperty("--zoom", String(2 ** zoom.valueAsNumber));
  const download = async () =>
    saveFile(`trace_${entry.taskId}.json`, await (await call(`${pathOf(entry)}/raw`)).blob());
  byId("trace").replaceChildren(
    make(
      "header",
      {},
      make("h2", {}, `${entry.modelId} · ${duration(wall)}`),
      make("label", { className: "inline end" }, "Zoom", zoom),
      button("Download for Perfetto", download),
    ),
    lanes,
  );
}

/**
 * Waiting is grey and sending orange in every phase, so that work stands out.
 * @param {string} category
 */
function colourOf(category) {
  const [phase, kind] = category.split("/");
  return { wait: "idle", comms: "hue-2" }[kind] ?? { prefill: "hue-1", sync: "hue-1", intake: "hue-5" }[phase] ??
    "hue-0";
}

/** @param {number} microseconds */
function duration(microseconds) {
  return microseconds < 1e6 ? `${(microseconds / 1e3).toFixed(1)} ms` : `${(microseconds / 1e6).toFixed(2)} s`;
}

handle({
  "delete-traces": async () => await confirmed("Delete every trace on this node?", "Delete") && remove(entries),
});
