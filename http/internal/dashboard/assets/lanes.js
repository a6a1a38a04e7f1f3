// Draws a trace as a lane for each rank.

import { make } from "./dom.js";

/** @typedef {{name: string, startUs: number, durationUs: number, rank: number, category: string}} Span */

/** @param {Span[]} spans */
export function lanesOf(spans) {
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
  return { lanes, zoom, took: duration(wall) };
}

/**
 * Waiting is grey and sending orange in every phase, so that work stands out.
 * @param {string} category
 */
function colourOf(category) {
  const [phase, kind] = category.split("/");
  return { wait: "idle", comms: "hue-2", remote: "hue-3" }[kind] ??
    { prefill: "hue-1", sync: "hue-1", intake: "hue-5" }[phase] ??
    "hue-0";
}

/** @param {number} microseconds */
function duration(microseconds) {
  return microseconds < 1e6 ? `${(microseconds / 1e3).toFixed(1)} ms` : `${(microseconds / 1e6).toFixed(2)} s`;
}
