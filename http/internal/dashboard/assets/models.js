// The catalogue, and the hub's search.

import { call, empty, fill } from "./api.js";
import { attempt, byId, fieldsOf, handle, make, toast } from "./dom.js";
import { refreshWhileShown } from "./live.js";
import { readPrefList, writePref } from "./prefs.js";

const search = byId("model-search", HTMLFormElement);
const [catalogue, hub] = [byId("catalogue"), byId("hub")];

let family = "";

export async function showModels() {
  await showCatalogue();
  const query = fieldsOf(search);
  const { q, show } = Object.fromEntries(query);
  if (show !== "hub" && !(q.trim() && catalogue.querySelector("[data-nothing]"))) return empty(hub);
  hub.replaceChildren(make("p", { className: "empty", role: "status" }, "Searching Hugging Face…"));
  await fill(hub, "/ui/hub", query);
}

async function showCatalogue() {
  const query = fieldsOf(search);
  if (Object.fromEntries(query).show === "hub") return empty(catalogue);
  query.push(["family", family]);
  for (const list of ["favourite", "recent"]) readPrefList(list).forEach((model) => query.push([list, model]));
  await fill(catalogue, "/ui/models", query);
}

// What fits depends on free memory, which changes without an event.
refreshWhileShown(catalogue, showCatalogue, 15_000);

let typing = 0;
search.addEventListener("submit", (event) => event.preventDefault());
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => attempt(showModels), 200);
});

handle({
  "family"(data) {
    family = data("family");
    return showModels();
  },
  "favourite"(data) {
    /** @type {string[] | null} */
    const starred = JSON.parse(data("starred"));
    const others = readPrefList("favourite").filter((model) => !starred?.includes(model));
    writePref("favourite", starred ? others : [...others, data("model")]);
    return showCatalogue();
  },
  async "add-model"(data) {
    await call("/models/add", { body: { model_id: data("model") } });
    toast(`${data("model")} is in the catalogue now.`);
    await showModels();
  },
});
