// Turns the chat into one with an image model: its controls, and the picture that is to be edited.

/** @import { Picture } from "./conversation.js" */

import { json } from "../api.js";
import { attempt, button, byId, handle, make } from "../dom.js";
import { readImage } from "./imagefile.js";

const page = byId("page-chat");

/** @type {Map<string, string[]>} */
const capabilities = new Map();

/** @type {Picture[]} */
let original = [];
let wanted = "";

/** @param {{id: string, capabilities: string[]}[]} models */
export function learnOf(models) {
  for (const model of models) capabilities.set(model.id, model.capabilities);
}

/**
 * @param {string} model
 * @returns {"generate" | "edit" | ""} What it does with images.
 */
export function craftOf(model) {
  const known = capabilities.get(model) ?? [];
  return known.includes("image_edit") ? "edit" : known.includes("image_gen") ? "generate" : "";
}

/**
 * Makes craftOf right for a model that is only in the catalogue so far.
 * @param {string} model
 */
export async function lookUp(model) {
  if (!model || capabilities.has(model)) return;
  learnOf([{ id: model, capabilities: [] }, ...(await json("/models")).data]);
}

/** @param {string} model */
export async function showControlsFor(model) {
  wanted = model;
  await lookUp(model);
  const craft = page.dataset.craft = craftOf(wanted);
  const hints = { "": "Message", "generate": "Describe an image", "edit": "Say what to change" };
  byId("prompt", HTMLTextAreaElement).placeholder = hints[craft];
  if (craft !== "edit" && original.length > 0) setOriginal();
}

/** @param {Picture} [picture] */
export function setOriginal(picture) {
  original = picture ? [picture] : [];
  byId("original").replaceChildren(...original.flatMap(({ src }) => [
    make("img", { src, alt: "The image to edit" }),
    button("Remove", () => setOriginal()),
  ]));
  byId("composer").dispatchEvent(new Event("files"));
}

export function pendingOriginal() {
  return original.at(0);
}

/** Returns what the next message is to have of pictures, and forgets it. */
export function takeOriginal() {
  const pictures = original;
  setOriginal();
  return pictures.length > 0 ? { pictures } : {};
}

/** @param {File} file */
async function open(file) {
  if (page.dataset.craft !== "edit") throw new Error("This model takes no files. Choose one that edits images.");
  setOriginal(await readImage(file));
}

/**
 * Takes a file before the attachments of a text chat can.
 * @param {Event} event
 * @param {FileList | null | undefined} files
 */
function intercept(event, files) {
  const file = files?.[0];
  if (!page.dataset.craft || !file) return;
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
