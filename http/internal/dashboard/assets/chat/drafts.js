// What has been typed or attached and is not yet part of a chat. Each chat has its own draft.

/** @import { Conversation, ChatImage } from "./conversation.js" */
/** @import { Pending } from "./attachments.js" */

import { byId } from "../dom.js";
import { pendingFiles, setPendingFiles } from "./attachments.js";
import { database } from "./database.js";
import { pendingOriginal, setOriginal } from "./imagemode.js";

/**
 * The parts are stored apart, so that a keystroke does not write the files again.
 * @typedef {object} Draft
 * @property {string} [prompt]
 * @property {{attached: Pending[], original?: ChatImage | undefined}} [files]
 * @property {Pick<Conversation, "title" | "settings" | "model">} [controls]
 * @property {Edit[]} [edits]
 *
 * @typedef {{index: number, content: string, text: string}} Edit The content is the message's, before the edit.
 */

/** The name of the draft of a chat that has had no message yet. */
export const unsent = "";

const parts = /** @type {const} */ (["prompt", "files", "controls", "edits"]);
const transact = database("exo.drafts", "drafts");
const prompt = byId("prompt", HTMLTextAreaElement);

/** @type {string | undefined} The chat whose draft is in the composer. */
let shown;
let latest = 0;

/**
 * Puts a chat's draft into the composer, and returns it for its other parts. It returns nothing if
 * another chat has been asked for meanwhile.
 * @param {string} chat
 * @returns {Promise<Draft | undefined>}
 */
export async function show(chat) {
  const turn = ++latest;
  const requests = await transact("readonly", (store) => parts.map((part) => store.get([chat, part])));
  if (turn !== latest) return;
  /** @type {Draft} */
  const draft = Object.fromEntries(parts.map((part, i) => [part, requests[i].result]));
  if (chat !== shown) {
    const early = shown === undefined ? prompt.value : ""; // Typed while the page was starting.
    shown = undefined; // So that showing the files does not trigger a save.
    prompt.value = early || (draft.prompt ?? "");
    setPendingFiles(draft.files?.attached ?? []);
    setOriginal(draft.files?.original);
    shown = chat;
  }
  return draft;
}

/**
 * Changes some parts of the draft that is shown. One that is undefined is dropped.
 * @param {{[Part in keyof Draft]?: Draft[Part] | undefined}} changes
 */
export async function save(changes) {
  const chat = shown;
  if (chat === undefined) return;
  await transact("readwrite", (store) => {
    for (const [part, value] of Object.entries(changes)) {
      if (value === undefined) store.delete([chat, part]);
      else store.put(value, [chat, part]);
    }
  });
}

export function savePrompt() {
  return save({ prompt: prompt.value || undefined });
}

export function saveFiles() {
  const [attached, original] = [pendingFiles(), pendingOriginal()];
  return save({ files: attached.length > 0 || original ? { attached, original } : undefined });
}

/**
 * Moves the composer's draft to a chat's new id.
 * @param {string} chat
 */
export async function moveTo(chat) {
  const former = shown;
  if (former === chat) return;
  shown = chat;
  await Promise.all([savePrompt(), saveFiles(), former !== undefined && remove(former)]);
}

/** @param {string[]} chats */
export function remove(...chats) {
  return transact("readwrite", (store) => chats.forEach((chat) => parts.forEach((part) => store.delete([chat, part]))));
}

export function removeAll() {
  return transact("readwrite", (store) => store.clear());
}
