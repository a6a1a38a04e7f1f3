// Loads the chosen model, and shows the progress.

import { call, json } from "../api.js";
import { byId, make, sleep } from "../dom.js";
import { bases, instanceOf } from "../live.js";
import { imageTaskOf, remember } from "./capabilities.js";

/** @type {Map<string, Promise<unknown>>} */
const asked = new Map();

/** @returns {Promise<string[]>} The models that can chat or generate images without a download. */
export async function availableModels() {
  /** @type {{data: import("./capabilities.js").Entry[]}} */
  const { data } = await json("/v1/models");
  remember(data);
  for (const { id, parent, alias_of } of data) bases.set(id, parent ?? alias_of);
  return data.filter(({ id, capabilities }) => capabilities.includes("text") || imageTaskOf(id)).map(({ id }) => id);
}

/**
 * Starts loading a model, unless it has an instance.
 * @param {string} model
 */
export function load(model) {
  const asking = asked.get(model) ?? ask(model).finally(() => asked.delete(model));
  asked.set(model, asking);
  return asking;
}

/** @param {string} model */
async function ask(model) {
  if (await currentInstance(model)) return;
  // A model on disk is loaded on demand, so it frees its memory when it is idle.
  if ((await availableModels()).includes(model)) await call("/api/generate", { body: { model, stream: false } });
  else await call("/place_instance", { body: { model_id: model } });
}

/** @param {string} model */
async function currentInstance(model) {
  return instanceOf(model, (await json("/v1/cluster")).instances);
}

/**
 * Returns when the model can answer. A download may take longer than a request would wait.
 * @param {string} model
 * @param {AbortSignal} signal
 */
export async function untilReady(model, signal) {
  const aborted = new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  await Promise.race([load(model), aborted]);
  for (;; await Promise.race([sleep(500), aborted])) {
    const instance = await currentInstance(model);
    if (!instance || instance.state === "ready") return;
    if (instance.state === "parked") throw new Error(`${model} is parked: ${instance.activity}`);
  }
}

/** @param {string} model */
export function showReadiness(model) {
  const [instance, line] = [instanceOf(model), byId("readiness")];
  byId("model-state").textContent = instance?.state === "ready"
    ? `Ready ${whereIs(model)}`
    : model && !instance
    ? "Not loaded"
    : "";
  line.hidden = !instance || instance.state === "ready";
  if (!instance || line.hidden) return;
  const bar = make("progress", { ariaLabel: "Loading", hidden: instance.state !== "starting" });
  if (instance.progress !== null) bar.value = instance.progress;
  const text = `${shortName(model)}: ${instance.activity}`;
  if (line.textContent !== text || instance.progress !== null) line.replaceChildren(make("span", {}, text), bar);
}

/** @param {string} model */
export function whereIs(model) {
  const instance = instanceOf(model);
  if (!instance || instance.shards.length < 2) return instance ? "on one node" : "";
  return `on ${instance.shards.length} nodes, split by ${instance.tensor ? "tensor" : "layer"}`;
}

/** @param {string} model */
export function shortName(model) {
  return model.slice(model.indexOf("/") + 1);
}
