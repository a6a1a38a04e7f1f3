// The list of saved conversations, and their export and import.

import { attempt, byId, handle, make, messageOf, saveFile, toast } from "../dom.js";
import { readText } from "./attachments.js";
import { parse } from "./conversation.js";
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
  byId("conversations").replaceChildren(...found.map(({ id, title, model, messages }) => {
    const link = make(
      "a",
      { href: `#/chat/${encodeURIComponent(id)}`, ariaCurrent: id === currentId ? "true" : null },
      make("strong", {}, title || "Untitled"),
      make("span", { className: "muted" }, messages.at(-1)?.remark ?? model),
    );
    return make("li", {}, link);
  }));
}

search.addEventListener("input", () => attempt(listConversations));

/** @param {File} file */
async function importFile(file) {
  const text = await readText(file, maxImportBytes);
  let incoming;
  try {
    incoming = parse(text);
  } catch (error) {
    throw new Error(`${file.name} is not an export of chats: ${messageOf(error)}`);
  }
  // An old export must not undo what was said since.
  const updated = new Map((await store.all()).map((held) => [held.id, held.updated]));
  const newer = incoming.filter((conversation) => conversation.updated > (updated.get(conversation.id) ?? -1));
  await store.save(...newer);
  await listConversations();
  toast(`Imported ${newer.length} of ${incoming.length} chats.`);
}

picker.addEventListener("change", () => {
  for (const file of picker.files ?? []) attempt(() => importFile(file));
  picker.value = "";
});

handle({
  "import": () => picker.click(),
  async "export-all"() {
    saveFile(
      "exo-chats.json",
      new Blob([JSON.stringify({ conversations: await store.all() })], { type: "application/json" }),
    );
  },
});
