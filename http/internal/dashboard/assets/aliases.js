// Makes, changes and deletes aliases.

import { call, fill, inPath, json } from "./api.js";
import { byId, confirmed, fieldsOf, handle, messageOf, toast } from "./dom.js";
import { refreshWhileShown } from "./live.js";

const dialog = byId("alias", HTMLDialogElement);
const form = byId("alias-form", HTMLFormElement);
const nameField = /** @type {HTMLInputElement} */ (form.elements.namedItem("name"));

export function showAliases() {
  return fill(byId("aliases"), "/ui/aliases");
}

refreshWhileShown(byId("aliases"), showAliases);

/**
 * @param {string} title
 * @param {{name?: string, model: string, stop?: string[]}} alias It is a new one unless it has a name.
 */
function edit(title, { stop = [], ...alias }) {
  form.reset();
  const lines = stop.map((text) => text.replaceAll("\\", "\\\\").replaceAll("\n", "\\n")).join("\n");
  for (const [name, value] of Object.entries({ ...alias, stop: lines })) {
    Object.assign(form.elements.namedItem(name) ?? {}, { value });
  }
  nameField.readOnly = Boolean(alias.name);
  byId("alias-title").textContent = title;
  byId("alias-problem").textContent = "";
  dialog.showModal();
  if (!alias.name) nameField.focus();
}

function aliasInForm() {
  const { name, model, system, stop, ...numbers } = Object.fromEntries(fieldsOf(form));
  return {
    name: name.trim(),
    model: model.trim(),
    system,
    stop: stop.split("\n").filter(Boolean).map((line) => line.replace(/\\([n\\])/g, (_, c) => c === "n" ? "\n" : c)),
    ...Object.fromEntries(Object.entries(numbers).flatMap(([field, value]) => value ? [[field, Number(value)]] : [])),
  };
}

/** @param {string} name */
async function mayTake(name) {
  const { alias } = await json(`/models/resolve?${new URLSearchParams({ model: name })}`);
  return !alias || await confirmed(`There is an alias ${alias} already. Replace it?`, "Replace");
}

// Enter clicks the form's button, whose action does the work.
form.addEventListener("submit", (event) => event.preventDefault());

handle({
  async "new-alias"(data, source) {
    source.closest("dialog")?.close();
    edit("A new alias", { model: data("model") });
    await showAliases(); // It brings the models to suggest, on any page.
  },
  "edit-alias": (data) => edit(`The alias ${data("model")}`, JSON.parse(data("alias"))),
  async "save-alias"() {
    if (!form.checkValidity()) return;
    const body = aliasInForm();
    try {
      if (!nameField.readOnly && !await mayTake(body.name)) return;
      await call("/v1/aliases", { body });
    } catch (error) {
      byId("alias-problem").textContent = messageOf(error);
      return;
    }
    dialog.close();
    toast(`Saved the alias ${body.name}`);
    await showAliases();
  },
  async "delete-alias"(data) {
    const name = data("model");
    if (!await confirmed(`Delete the alias ${name}? Its model stays.`, "Delete")) return;
    await call(`/v1/aliases/${inPath(name)}`, { method: "DELETE" });
    await showAliases();
  },
});
