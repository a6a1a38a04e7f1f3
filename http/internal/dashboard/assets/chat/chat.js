// The chat page: opens, reloads and deletes conversations.

import { attempt, byId, confirmed, handle, saveFile } from "../dom.js";
import { cluster } from "../live.js";
import { setPendingFiles } from "./attachments.js";
import { saveControls, showControls } from "./controls.js";
import { begin, toMarkdown } from "./conversation.js";
import * as drafts from "./drafts.js";
import { editsOf } from "./edits.js";
import { importWith, listConversations } from "./history.js";
import { closeDrawers } from "./layout.js";
import { choose, listModels } from "./picker.js";
import { answering, newChat, open, setOpen, unsent } from "./state.js";
import * as store from "./store.js";
import { draw, editWith, restoreEdits } from "./transcript.js";
import { abandon, forkAnswer } from "./turns.js";

const prompt = byId("prompt", HTMLTextAreaElement);

/** Until the first draft has been read, the open chat's model is not known. */
let started = false;

/** @param {string} id A saved conversation's id. If it is empty, the open conversation stays. */
export async function showChat(id) {
  if (id && id !== open.id) {
    setOpen(answering.get(id)?.conversation ?? await store.load(id) ?? { ...begin(open.model), id });
  }
  closeDrawers();
  const shown = showOpen();
  prompt.focus();
  await shown;
}

async function showOpen() {
  const conversation = open;
  draw();
  showControls();
  const draft = await drafts.show(unsent.has(conversation) ? drafts.unsent : conversation.id);
  if (draft && conversation === open) {
    if (draft.controls) {
      Object.assign(open, draft.controls, { model: open.model || draft.controls.model });
      showControls();
    }
    if (unsent.has(open) && open.model) attempt(saveControls);
    restoreEdits(draft.edits ?? []);
  }
  started = true;
  await Promise.all([listModels(), listConversations(open.id)]);
}

/**
 * Reloads the chats that another tab or an import has saved or deleted.
 * @param {string[]} ids
 */
async function syncFromStore(ids, shown = ids.includes(open.id)) {
  for (const id of ids.filter((id) => id === open.id || answering.has(id))) {
    const saved = await store.load(id);
    if (saved && answering.has(id)) {
      forkAnswer(id);
    } else {
      abandon(id);
      if (id === open.id) setOpen(saved ?? newChat(open.model));
    }
  }
  await (shown ? showOpen() : listConversations());
}

function openNewChat() {
  setOpen(newChat(open.model));
  if (location.hash !== "#/chat") location.hash = "/chat";
  else return showChat("");
}

/** @param {string[]} ids */
async function forget(ids) {
  ids.forEach(abandon);
  prompt.value = "";
  setPendingFiles([]);
  await Promise.all([store.remove(...ids), drafts.remove(...ids, ...unsent.has(open) ? [drafts.unsent] : [])]);
  await openNewChat();
}

editWith(editsOf);
store.otherTabs.addEventListener("message", ({ data }) => attempt(() => syncFromStore(data)));
importWith(async (conversations) => {
  const ids = conversations.map(({ id }) => id);
  const shown = ids.includes(open.id);
  ids.forEach(forkAnswer); // Before the import is saved, which the answer would otherwise write over.
  await store.save(...conversations);
  await syncFromStore(ids, shown);
});
cluster.addEventListener("change", () => started && prompt.checkVisibility() && listModels().catch(() => {}));

handle({
  "chat"(data) {
    setOpen(newChat(""));
    choose(data("model"));
    return openNewChat();
  },
  "new-chat": openNewChat,
  "export-markdown": () =>
    saveFile(`${open.title.slice(0, 60) || "chat"}.md`, new Blob([toMarkdown(open)], { type: "text/markdown" })),
  "delete-chat": async () => await confirmed("Delete this chat?", "Delete") && forget([open.id]),
  async "delete-all-chats"() {
    if (await confirmed("Delete every chat in this browser?", "Delete all")) {
      await drafts.removeAll();
      await forget((await store.all()).map(({ id }) => id));
    }
  },
});
