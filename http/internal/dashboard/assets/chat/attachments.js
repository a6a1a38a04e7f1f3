// Files that go with the next message, by button, drop or paste.

/** @import { Attachment, ChatImage } from "./conversation.js" */

import { call } from "../api.js";
import { attempt, button, byId, handle, messageOf, toast } from "../dom.js";
import { isImage, readImageForPrompt } from "./imagefile.js";

const maxFileBytes = 1 << 20;
const maxPDFBytes = 16 << 20;
const maxFiles = 16;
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
  byId("attachments").replaceChildren(...pending.map((attachment) => {
    const chip = button(
      `${attachment.name} ×`,
      () => setPendingFiles(pending.filter((other) => other !== attachment)),
      "",
    );
    chip.ariaLabel = `Remove ${attachment.name}`;
    return chip;
  }));
  byId("composer").dispatchEvent(new Event("files"));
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
