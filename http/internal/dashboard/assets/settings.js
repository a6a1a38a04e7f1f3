// Edits this node's config.toml.

import { json, StatusError } from "./api.js";
import { byId, handle, messageOf, sleep, toast } from "./dom.js";

/**
 * @typedef {object} Settings
 * @property {string} file
 * @property {Record<string, string | string[] | boolean>} values
 * @property {Record<string, string>} overridden
 * @property {string} default_models_dir
 * @property {boolean} restart_needed
 */

// A node may take a minute to hand its models over.
const restartLimit = 120_000;

const form = byId("settings-form", HTMLFormElement);
const controls = /** @type {(HTMLInputElement | HTMLTextAreaElement)[]} */ ([...form.querySelectorAll("[name]")]);
// Enter clicks the form's button, whose action does the work.
form.addEventListener("submit", (event) => event.preventDefault());

export async function showSettings() {
  const problem = byId("settings-problem");
  try {
    show(await json("/v1/settings"));
    problem.hidden = true;
  } catch (error) {
    if (!(error instanceof StatusError)) throw error;
    problem.textContent = `The settings cannot be shown: ${messageOf(error)}`;
    [problem.hidden, form.hidden] = [false, true];
  }
}

/** @param {Settings} settings */
function show({ file, values, overridden, default_models_dir, restart_needed }) {
  const hasToken = Boolean(values["hub-token"]);
  /** @type {Record<string, string>} */
  const placeholders = { "models-dir": default_models_dir, "hub-token": hasToken ? "One is saved" : "" };
  for (const control of controls) {
    const { name } = control, value = values[name];
    if (isSwitch(control)) control.defaultChecked = Boolean(value);
    else if (typeof value !== "boolean") control.defaultValue = [value].flat().join("\n");
    control.placeholder = placeholders[name] ?? control.placeholder;
    const note = control.parentElement?.querySelector("small");
    if (note) note.textContent = overridden[name] ? `This node was started with ${overridden[name]}, which wins.` : "";
  }
  form.reset();
  form.hidden = false;
  byId("forget-token").hidden = !hasToken;
  byId("settings-restart").hidden = !restart_needed;
  byId("settings-file").textContent = `to ${file}`;
}

/**
 * @param {Element} control
 * @returns {control is HTMLInputElement & {type: "checkbox"}}
 */
function isSwitch(control) {
  return control instanceof HTMLInputElement && control.type === "checkbox";
}

/** Only what the user has changed is sent, so that an edit made elsewhere stays. */
function changes() {
  /** @type {Record<string, unknown>} */
  const changed = {};
  for (const control of controls) {
    if (isSwitch(control)) {
      if (control.checked !== control.defaultChecked) changed[control.name] = control.checked;
    } else if (control.value !== control.defaultValue) {
      const lines = control.value.split("\n").map((line) => line.trim()).filter(Boolean);
      changed[control.name] = control instanceof HTMLTextAreaElement ? lines : lines.join();
    }
  }
  return changed;
}

/** @param {Record<string, unknown>} body */
async function save(body) {
  show(await json("/v1/settings", { method: "PATCH", body }));
  toast("Saved");
  byId("settings-restart").scrollIntoView({ block: "nearest" });
}

handle({
  "save-settings": () => save(changes()),
  "forget-token": () => save({ ...changes(), "hub-token": null }),
  async "restart"() {
    await json("/v1/restart", { method: "POST" });
    const deadline = Date.now() + restartLimit;
    while ((await json("/v1/settings").catch(() => null))?.restart_needed ?? true) {
      if (Date.now() > deadline) throw new Error("This node has not come back at this address. Its log says why.");
      await sleep(500);
    }
    await showSettings();
    toast("This node has restarted");
  },
});
