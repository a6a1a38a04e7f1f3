// Files that go with the next message, by button, drop or paste.

/** @import { Attachment, ChatImage } from "./conversation.js" */

import { call } from "../api.js";
import { attempt, button, byId, handle, messageOf, toast } from "../dom.js";
import { entryOf, readsOnlyText } from "./capabilities.js";
import { textOf } from "./conversation.js";
import { isImage, readImageForPrompt } from "./imagefile.js";
import { shortName } from "./loading.js";
import { open } from "./state.js";

const maxFileBytes = 1 << 20;
const maxPDFBytes = 16 << 20;
const maxFiles = 16;
// Prose has about this many bytes to a token. Counting exactly would need the model loaded.
const bytesPerToken = 4;
const picker = byId("attach-files", HTMLInputElement);

/** @typedef {Attachment | ChatImage & {name: string}} Pending */

/** @type {Pending[]} */
let pending = [];

/** Returns the pending texts and images for the next message, and clears them. */
export function takeAttachments() {
  const attachments = pending.filter((file) => "text" in file);
  const pictures = pending.filter((file) => "src" in file).map(({ src }) => ({ src }));
  setPendingFiles([]);
  return { attachments, ...pictures.length > 0 && { pictures } };
}

export function pendingFiles() {
  return pending;
}

/** @param {Pending[]} attachments */
export function setPendingFiles(attachments) {
  pending = attachments;
  byId("attachments").replaceChildren(...pending.map((file) =>
    fileChip(file.name, () => {
      setPendingFiles(pending.filter((other) => other !== file));
      byId("prompt").focus();
    })
  ));
  showProblems();
  byId("composer").dispatchEvent(new Event("files"));
}

/**
 * @param {string} name
 * @param {() => unknown} remove
 */
export function fileChip(name, remove) {
  return Object.assign(button(`${name} ×`, remove, ""), { ariaLabel: `Remove ${name}` });
}

/** Says which of the pending files the chat's model cannot take. They stay, since the model may yet be changed. */
export function showProblems() {
  const [model, limit] = [shortName(open.model), entryOf(open.model)?.context_length || Infinity];
  const [texts, images] = [pending.filter((file) => "text" in file), pending.filter((file) => "src" in file)];
  const chat = texts.length > 0 ? [...open.messages.map(textOf), ...texts.map(({ text }) => text)] : [];
  const tokens = Math.round(new Blob(chat).size / bytesPerToken);
  /** @param {Pending[]} files */
  const names = (files) => files.map(({ name }) => name).join(", ");
  byId("attachment-problem").textContent = [
    images.length > 0 && readsOnlyText(open.model) && `${model} reads only text, so it will not see ${names(images)}.`,
    tokens > limit &&
    `With ${
      names(texts)
    } the chat has about ${tokens.toLocaleString()} tokens, and ${model} takes ${limit.toLocaleString()}.`,
  ].filter(Boolean).join(" ");
}

/**
 * Reads a file as editors save it: with or without a byte order mark, and with any line ending.
 * @param {File} file
 * @param {number} maxBytes
 */
export async function readText(file, maxBytes) {
  if (file.size > maxBytes) throw new Error(`${file.name} is larger than ${maxBytes >> 20} MiB.`);
  const bytes = new Uint8Array(await file.arrayBuffer());
  // TextDecoder drops a byte order mark, but does not choose the encoding by it.
  const marked = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()];
  let text;
  try {
    text = new TextDecoder(marked ?? "utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${file.name} is not text in UTF-8 or UTF-16. If it is text, save it as UTF-8.`);
  }
  if (text.includes("\0")) throw new Error(`${file.name} is not a text file.`);
  return text.replace(/\r\n?/g, "\n");
}

/** @param {File} file */
async function readAttachment(file) {
  if (await file.slice(0, 5).text() !== "%PDF-") return readText(file, maxFileBytes);
  if (file.size > maxPDFBytes) throw new Error(`${file.name} is larger than ${maxPDFBytes >> 20} MiB.`);
  const reply = await call("/ui/pdf", { body: file }).catch((error) => {
    throw new Error(`${file.name} is left out: ${messageOf(error)}`);
  });
  const text = await reply.text();
  const [, shortfall] = /\n\[(Only the first .*)\]$/.exec(text) ?? [];
  if (shortfall) toast(`${file.name}: ${shortfall}`, "error");
  return text;
}

/** Settles when every file so far has been read or refused. */
export let attaching = Promise.resolve();

/** @param {Iterable<File>} files */
function attach(files) {
  const chosen = [...files];
  attaching = attaching.then(() => attachEach(chosen));
}

/** @param {File[]} files */
async function attachEach(files) {
  for (const file of files) {
    await attempt(async () => {
      if (pending.length >= maxFiles) throw new Error(`${file.name} is left out: a message takes ${maxFiles} files.`);
      const content = isImage(file) ? await readImageForPrompt(file) : { text: await readAttachment(file) };
      setPendingFiles([...pending, { name: file.name, ...content }]);
    });
  }
}

picker.addEventListener("change", () => {
  attach(picker.files ?? []);
  picker.value = "";
});

const talk = byId("talk");
talk.addEventListener("dragover", (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
talk.addEventListener("drop", (event) => intercept(event, event.dataTransfer));
talk.addEventListener("paste", (event) => intercept(event, event.clipboardData));

/**
 * @param {Event} event
 * @param {DataTransfer | null} data
 */
function intercept(event, data) {
  if (!data?.files.length) return;
  event.preventDefault();
  attach(data.files);
}

handle({ "attach": () => picker.click() });
