// The list of saved conversations, and their export and import.

/** @import { Conversation } from "./conversation.js" */

import { attempt, byId, handle, make, messageOf, saveFile, toast } from "../dom.js";
import { readText } from "./attachments.js";
import { merge, parse } from "./conversation.js";
import { shortName } from "./loading.js";
import * as store from "./store.js";

const search = byId("history-search", HTMLInputElement);
const picker = byId("import-file", HTMLInputElement);
const maxImportBytes = 256 << 20;

let currentId = "";

/** @param {string} [id] The one to mark. */
export async function listConversations(id = currentId) {
  currentId = id;
  const words = search.value.toLowerCase();
  const found = (await store.all()).filter(({ title, messages }) =>
    [title, ...messages.map(({ content }) => content)].some((text) => text.toLowerCase().includes(words))
  );
  const rows = found.map(({ id, title, model, messages }) => {
    const link = make(
      "a",
      { href: `#/chat/${encodeURIComponent(id)}`, ariaCurrent: id === currentId ? "true" : null },
      make("strong", {}, title || "Untitled"),
      make("span", { className: "muted" }, messages.at(-1)?.remark ?? shortName(model)),
    );
    return make("li", {}, link);
  });
  const none = words ? "No chat has these words." : "Your chats will be here. They stay in this browser.";
  byId("conversations").replaceChildren(...rows.length > 0 ? rows : [make("li", { className: "empty" }, none)]);
}

search.addEventListener("input", () => attempt(listConversations));

/**
 * @param {File} file
 * @param {(conversations: Conversation[]) => Promise<void>} save
 */
async function importFile(file, save) {
  const text = await readText(file, maxImportBytes);
  let incoming;
  try {
    incoming = parse(text);
  } catch (error) {
    throw new Error(`${file.name} is not an export of chats: ${messageOf(error)}`);
  }
  const fresh = merge(await store.all(), incoming);
  await save(fresh);
  toast(`Imported ${Math.min(fresh.length, incoming.length)} of ${incoming.length} chats.`);
}

/** @param {(conversations: Conversation[]) => Promise<void>} save It also has to update the open chat. */
export function importWith(save) {
  picker.addEventListener("change", () => {
    for (const file of picker.files ?? []) attempt(() => importFile(file, save));
    picker.value = "";
  });
}

handle({
  "import": () => picker.click(),
  async "export-all"() {
    saveFile(
      "exo-chats.json",
      new Blob([JSON.stringify({ conversations: await store.all() })], { type: "application/json" }),
    );
  },
});
