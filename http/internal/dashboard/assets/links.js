// Makes, changes and removes the links between instances that prefill and ones that decode.

import { call } from "./api.js";
import { fieldsOf, handle, toast } from "./dom.js";

/** @param {string} id */
function pathOf(id) {
  return `/v1/instance-links/${encodeURIComponent(id)}`;
}

handle({
  async "save-link"(data, source) {
    const form = /** @type {HTMLFormElement} */ (source.closest("form"));
    /** @param {string} side */
    const on = (side) => fieldsOf(form).filter(([, role]) => role === side).map(([id]) => id);
    const body = { prefill_instances: on("prefill"), decode_instances: on("decode") };
    if (Object.values(body).some((ids) => ids.length === 0)) {
      throw new Error("Choose one to prefill and one to decode.");
    }
    if (data("link")) await call(pathOf(data("link")), { method: "PUT", body });
    else await call("/v1/instance-links", { body }).then(() => form.reset());
    toast(data("link") ? "Saved" : "Linked");
  },
  "remove-link": (data) => call(pathOf(data("link")), { method: "DELETE" }),
});
