// The chat's mode for diffusion models: its controls, and the image to edit.

/** @import { ChatImage } from "./conversation.js" */

import { attempt, button, byId, handle, make } from "../dom.js";
import { imageTaskOf, lookUp } from "./capabilities.js";
import { readImage } from "./imagefile.js";

const page = byId("page-chat");

/** @type {ChatImage[]} */
let original = [];
let wanted = "";

/** @param {string} model */
export async function showControlsFor(model) {
  wanted = model;
  await lookUp(model);
  const imageTask = page.dataset.imageTask = imageTaskOf(wanted);
  const hints = { "": "Message", "generate": "Describe an image", "edit": "Say what to change" };
  byId("prompt", HTMLTextAreaElement).placeholder = hints[imageTask];
  if (imageTask !== "edit" && original.length > 0) setOriginal();
}

/** @param {ChatImage} [image] */
export function setOriginal(image) {
  original = image ? [image] : [];
  byId("original").replaceChildren(...original.flatMap(({ src }) => [
    make("img", { src, alt: "The image to edit" }),
    button("Remove", () => setOriginal()),
  ]));
  byId("composer").dispatchEvent(new Event("files"));
}

export function pendingOriginal() {
  return original.at(0);
}

/** Returns the image to edit for the next message, and clears it. */
export function takeOriginal() {
  const pictures = original;
  setOriginal();
  return pictures.length > 0 ? { pictures } : {};
}

/** @param {File} file */
async function open(file) {
  if (page.dataset.imageTask !== "edit") throw new Error("This model takes no files. Choose one that edits images.");
  setOriginal(await readImage(file));
}

/**
 * Handles a file before the text chat's attachment handler sees it.
 * @param {Event} event
 * @param {FileList | null | undefined} files
 */
function intercept(event, files) {
  const file = files?.[0];
  if (!page.dataset.imageTask || !file) return;
  event.preventDefault();
  event.stopPropagation();
  attempt(() => open(file));
  byId("attach-files", HTMLInputElement).value = "";
}

page.addEventListener("drop", (event) => intercept(event, event.dataTransfer?.files), true);
page.addEventListener("paste", (event) => intercept(event, event.clipboardData?.files), true);
page.addEventListener("change", (event) => {
  const picker = byId("attach-files", HTMLInputElement);
  if (event.target === picker) intercept(event, picker.files);
}, true);

handle({
  "reset-image-controls"() {
    const controls = byId("image-controls");
    for (const field of controls.querySelectorAll("[name]")) Object.assign(field, { value: "" });
    for (const type of ["input", "change"]) controls.dispatchEvent(new Event(type, { bubbles: true }));
  },
});
