// The catalogue, the hub's search, and the dialog that launches a model.

import { call, empty, fill, inPath, isFilling } from "./api.js";
import { attempt, byId, fieldsOf, handle, make, toast } from "./dom.js";
import { cluster } from "./live.js";
import { readPrefList, rememberUse, writePref } from "./prefs.js";

const search = byId("model-search", HTMLFormElement);
const dialog = byId("launch", HTMLDialogElement);
const launchForm = byId("launch-form", HTMLFormElement);
const [catalogue, hub] = [byId("catalogue"), byId("hub")];

let family = "";
let shown = "";

export async function showModels() {
  const query = fieldsOf(search);
  const { q, show } = Object.fromEntries(query);
  if (show === "hub") {
    empty(catalogue);
  } else {
    query.push(["family", family]);
    for (const list of ["favourite", "recent"]) readPrefList(list).forEach((model) => query.push([list, model]));
    await fill(catalogue, "/ui/models", query);
  }
  if (show === "hub" || (q.trim() && catalogue.querySelector("[data-nothing]"))) await fill(hub, "/ui/hub", [["q", q]]);
  else empty(hub);
}

let typing = 0;
search.addEventListener("submit", (event) => event.preventDefault());
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => attempt(showModels), 200);
});
cluster.addEventListener("change", () => search.checkVisibility() && attempt(showModels));

function showLayouts() {
  return fill(byId("launch-layouts"), "/ui/launch", [["model_id", shown], ...fieldsOf(launchForm)]);
}

launchForm.addEventListener("change", () => attempt(showLayouts));
// Free memory and measurements change. A slow hub look-up is not interrupted.
setInterval(() => dialog.open && !isFilling(byId("launch-layouts")) && showLayouts().catch(() => {}), 15_000);

handle({
  "family"(data) {
    family = data("family");
    return showModels();
  },
  "favourite"(data) {
    const favourites = new Set(readPrefList("favourite"));
    if (!favourites.delete(data("model"))) favourites.add(data("model"));
    writePref("favourite", [...favourites]);
    return showModels();
  },
  "show-model"(data) {
    launchForm.context_length.value = ""; // The last model's limit may be beyond this one's context.
    launchForm.kv_bits.value = "";
    byId("launch-title").textContent = shown = data("model");
    byId("launch-layouts").replaceChildren(make("p", { className: "empty" }, "Looking the model up…"));
    dialog.showModal();
    attempt(showLayouts);
  },
  async "launch"(data) {
    const context_length = Number(launchForm.context_length.value) || undefined;
    const kv_bits = Number(launchForm.kv_bits.value) || undefined;
    await call("/v1/instances", { body: { layout: JSON.parse(data("layout")), context_length, kv_bits } });
    rememberUse(shown);
    location.hash = "/cluster";
  },
  async "add-model"(data) {
    await call("/models/add", { body: { model_id: data("model") } });
    toast(`${data("model")} is in the catalogue now.`);
    await showModels();
  },
  async "remove-model"() {
    await call(`/models/custom/${inPath(shown)}`, { method: "DELETE" });
    dialog.close();
    await showModels();
  },
});
