// The panel with a chat's title, system prompt and sampling.

import { attempt, byId, fieldsOf } from "../dom.js";
import * as drafts from "./drafts.js";
import { open } from "./state.js";
import { persist } from "./turns.js";

const controls = byId("settings", HTMLFormElement);

export function showControls() {
  for (const field of controls.querySelectorAll("[name]")) {
    const name = field.getAttribute("name") ?? "";
    Object.assign(field, { value: name === "title" ? open.title : open.settings[name] ?? "" });
  }
}

/** Keeps the controls and the model through a reload, even if the chat has no message yet. */
export function saveControls() {
  const { title, settings, model } = open;
  return drafts.save({ controls: { title, settings, model } });
}

controls.addEventListener("submit", (event) => event.preventDefault());
controls.addEventListener("input", () => {
  const { title, ...settings } = Object.fromEntries(fieldsOf(controls));
  Object.assign(open, { title, settings });
  attempt(saveControls);
});
controls.addEventListener("change", () => attempt(() => persist(open)));
