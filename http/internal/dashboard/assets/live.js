// Keeps the visible data-live elements up to date, through one stream.

import { call, isFilling, linesOf } from "./api.js";
import { byId, sleep } from "./dom.js";
import { patch } from "./markup.js";
import { learnNodeNames } from "./terms.js";

/**
 * @typedef {object} Instance
 * @property {string} id
 * @property {string} model
 * @property {"waiting" | "starting" | "ready" | "parked"} state
 * @property {string} activity
 * @property {number | null} progress
 * @property {boolean} tensor
 * @property {unknown[]} shards
 */

// The node sends a frame each second.
const silenceLimit = 6_000;

/** @type {Instance[]} */
export let instances = [];

/** @type {Map<string, string | undefined>} The model that each listed alias or adapter runs on. */
export const bases = new Map();

/** Sends "frame" each second, and "change" when nodes, instances, downloads or aliases have changed. */
export const cluster = new EventTarget();

let following = new AbortController();
let revision = "";

/**
 * Keeps a part of a page that is not in the stream up to date, while it is visible.
 * @param {Element} element
 * @param {() => Promise<unknown>} refresh
 * @param {number} [interval] How often to refresh though the cluster has not changed, in milliseconds.
 */
export function refreshWhileShown(element, refresh, interval = Infinity) {
  let [stale, busy, refreshedAt] = [false, false, performance.now()];
  cluster.addEventListener("change", () => stale = true);
  cluster.addEventListener("frame", async () => {
    stale ||= performance.now() - refreshedAt > interval;
    // A slow call is not interrupted.
    if (!stale || busy || isFilling(element) || !element.checkVisibility() || element.querySelector(".forbidden")) {
      return;
    }
    [stale, busy] = [false, true];
    await refresh().catch(() => {});
    [busy, refreshedAt] = [false, performance.now()];
  });
}

/** @param {HTMLElement} page */
export async function follow(page) {
  following.abort();
  const { signal } = following = new AbortController();
  const parts = [...byId("top").querySelectorAll("[data-live]"), ...page.querySelectorAll("[data-live]")];
  // A browser allows six connections to a host, so a hidden tab closes its stream.
  for (let failures = 0; !signal.aborted && !document.hidden; await sleep(1_000)) {
    await listen(parts, signal, () => failures = 0).catch(() => {});
    if (!signal.aborted && ++failures > 1) byId("offline").hidden = false;
  }
}

/**
 * @param {Element[]} parts
 * @param {AbortSignal} cancelled
 * @param {() => void} onFrame
 */
async function listen(parts, cancelled, onFrame) {
  const silence = new AbortController();
  let timer = setTimeout(() => silence.abort(), silenceLimit);
  const names = parts.map((part) => part.getAttribute("data-live") ?? "");
  const query = new URLSearchParams(names.map((name) => ["part", name]));
  const reply = await call(`/ui/live?${query}`, { signal: AbortSignal.any([cancelled, silence.signal]) });
  for await (const line of linesOf(reply)) {
    if (!line.startsWith("data: ")) continue;
    clearTimeout(timer);
    timer = setTimeout(() => silence.abort(), silenceLimit);
    const frame = JSON.parse(line.slice("data: ".length));
    names.forEach((name, i) => name in frame.parts && patch(parts[i], frame.parts[name]));
    byId("offline").hidden = true;
    onFrame();
    const changed = frame.revision !== revision;
    ({ instances, revision } = frame);
    learnNodeNames(frame.names);
    if (changed) cluster.dispatchEvent(new Event("change"));
    cluster.dispatchEvent(new Event("frame"));
  }
}

/**
 * Returns the instance of a model that is nearest to serving.
 * @param {string} model
 * @param {Instance[]} [among]
 */
export function instanceOf(model, among = instances) {
  model = bases.get(model) ?? model;
  const own = among.filter((instance) => instance.model === model);
  return ["ready", "starting", "waiting", "parked"].flatMap((state) => own.filter((i) => i.state === state)).at(0);
}
