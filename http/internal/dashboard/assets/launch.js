// The dialog that shows the ways to load a model.

import { call, fill, inPath, json } from "./api.js";
import { attempt, byId, fieldsOf, handle, make } from "./dom.js";
import { refreshWhileShown } from "./live.js";
import { rememberUse } from "./prefs.js";

const dialog = byId("launch", HTMLDialogElement);
const form = byId("launch-form", HTMLFormElement);
const layouts = byId("launch-layouts");

let shown = "";

function showLayouts() {
  return fill(layouts, "/ui/launch", [["model_id", shown], ...fieldsOf(form)]);
}

form.addEventListener("change", () => attempt(showLayouts));
// Free memory and measurements change without an event.
refreshWhileShown(layouts, showLayouts, 15_000);

/**
 * Returns the new instance's id.
 * @param {string} layout
 * @returns {Promise<string>}
 */
async function load(layout) {
  const context_length = Number(form.context_length.value) || undefined;
  const kv_bits = Number(form.kv_bits.value) || undefined;
  const { instance_id } = await json("/v1/instances", {
    body: { layout: JSON.parse(layout), context_length, kv_bits },
  });
  rememberUse(shown);
  return instance_id;
}

handle({
  "show-model"(data) {
    form.reset(); // The last model's context may be beyond this one's.
    byId("launch-title").textContent = shown = data("model");
    layouts.replaceChildren(make("p", { className: "empty" }, "Looking the model up…"));
    if (!dialog.open) dialog.showModal();
    attempt(showLayouts);
  },
  async "launch"(data) {
    await load(data("layout"));
    location.hash = "/cluster";
  },
  async "launch-pair"(data) {
    const [decode, prefill] = [data("decode"), data("prefill")];
    const body = { decode_instances: [await load(decode)], prefill_instances: [await load(prefill)] };
    await call("/v1/instance-links", { body });
    location.hash = "/cluster";
  },
  async "remove-model"() {
    await call(`/models/custom/${inPath(shown)}`, { method: "DELETE" });
    dialog.close();
  },
});
