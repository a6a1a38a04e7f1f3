// What each model can take and make.

import { json } from "../api.js";

/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {string[]} capabilities
 * @property {number} [context_length]
 * @property {string} [alias_of]
 * @property {string | null} [parent] An adapter's base.
 */

/** @type {Map<string, Entry>} */
const entries = new Map();

/** @param {Entry[]} models */
export function remember(models) {
  for (const model of models) entries.set(model.id, model);
}

/** @param {string} model */
export function entryOf(model) {
  return entries.get(model);
}

/**
 * Fetches the entry of a model that is not downloaded yet.
 * @param {string} model
 */
export async function lookUp(model) {
  if (!model || entries.has(model)) return;
  /** @type {{data: Entry[]}} */
  const { data } = await json("/models");
  if (!entries.has(model)) entries.set(model, data.find(({ id }) => id === model) ?? { id: model, capabilities: [] });
}

/**
 * @param {string} model
 * @returns {"generate" | "edit" | ""} What it does with images.
 */
export function imageTaskOf(model) {
  const known = entryOf(model)?.capabilities ?? [];
  return known.includes("image_edit") ? "edit" : known.includes("image_gen") ? "generate" : "";
}

/**
 * It is false for a model that is not known.
 * @param {string} model
 */
export function readsOnlyText(model) {
  const known = entryOf(model)?.capabilities ?? [];
  return known.includes("text") && !known.includes("vision");
}
