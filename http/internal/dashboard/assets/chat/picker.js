// The choice of the open chat's model.

import { empty, fill } from "../api.js";
import { attempt, byId, make } from "../dom.js";
import { cluster, instanceOf } from "../live.js";
import { readPrefList, rememberUse } from "../prefs.js";
import { showProblems } from "./attachments.js";
import { entryOf } from "./capabilities.js";
import { saveControls } from "./controls.js";
import { showControlsFor } from "./imagemode.js";
import { availableModels, load, shortName, showReadiness } from "./loading.js";
import { open } from "./state.js";
import { persist } from "./turns.js";

const picker = byId("chat-model", HTMLSelectElement);

/** The options that the picker has. Replacing them would close its list. */
let listed = "";
/** The model that the picker has landed on, until it is loaded. */
let picked = "";

export async function listModels() {
  const models = await availableModels();
  const likeliest = [...models.filter((model) => instanceOf(model)), ...readPrefList("recent"), ...models];
  open.model ||= likeliest.find((model) => models.includes(model) && kindOf(model) === "Models") ?? models.at(0) ?? "";
  showOptions([...new Set([...models, open.model])]);
  picker.value = open.model;
  await showModel();
  if (open.model) empty(byId("chat-picks"));
  else await fill(byId("chat-picks"), "/ui/picks");
}

/** @param {string} model */
function kindOf(model) {
  const entry = entryOf(model);
  return entry?.alias_of ? "Aliases" : entry?.parent ? "LoRA adapters" : "Models";
}

/**
 * The owner is left out unless it is all that differs, so that a narrow picker shows the part that matters.
 * @param {string[]} models
 */
function showOptions(models) {
  if (listed === JSON.stringify(models)) return;
  listed = JSON.stringify(models);
  const groups = [...Map.groupBy(models, kindOf)].map(([label, members]) => {
    const options = members.map((model) => {
      const shared = models.some((other) => other !== model && shortName(other) === shortName(model));
      const owner = shared && model.includes("/") ? ` (${model.split("/")[0]})` : "";
      return new Option(shortName(model) + owner || "No model yet", model);
    });
    return make("optgroup", { label }, ...options.sort((a, b) => a.text.localeCompare(b.text)));
  });
  picker.replaceChildren(...groups.length > 1 ? groups : groups[0].children);
}

async function showModel() {
  picker.title = open.model;
  showReadiness(open.model);
  await showControlsFor(open.model);
  showProblems();
}

/**
 * Gives the open chat a model, and starts to load it.
 * @param {string} model
 */
export function choose(model) {
  open.model = model;
  rememberUse(model);
  attempt(showModel);
  attempt(() => load(model));
}

// Typing in a closed picker changes it at every letter, so nothing is loaded until the user has left it.
picker.addEventListener("change", () => {
  picked = open.model = picker.value;
  attempt(() => Promise.all([showModel(), saveControls(), persist(open)]));
});
picker.addEventListener("blur", () => {
  if (picked && picked === open.model) choose(picked);
  picked = "";
});
cluster.addEventListener("frame", () => showReadiness(open.model));
