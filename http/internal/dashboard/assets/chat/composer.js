// The field at the bottom of a chat, and sending what is in it.

/** @import { Message } from "./conversation.js" */

import { attempt, byId, confirmed, handle } from "../dom.js";
import { attaching, pendingFiles, takeAttachments } from "./attachments.js";
import { showControls } from "./controls.js";
import * as drafts from "./drafts.js";
import { takeOriginal } from "./imagemode.js";
import { choose, listModels } from "./picker.js";
import { answering, open, unsent } from "./state.js";
import { answer, stop } from "./turns.js";
import * as undo from "./undo.js";

const prompt = byId("prompt", HTMLTextAreaElement);
const composer = byId("composer", HTMLFormElement);

/**
 * Sends a text by itself, and leaves the draft as it is.
 * @param {string} text
 */
export function ask(text) {
  return attempt(async () => {
    if (!text.trim()) return;
    try {
      if (await canSend()) return post({ role: "user", content: text });
    } finally {
      if (open.messages.length === 0) prompt.value ||= text;
    }
  });
}

async function canSend() {
  return !answering.has(open.id) && Boolean(open.model || await takeFirstPick());
}

async function send() {
  await attaching;
  if ((!prompt.value.trim() && pendingFiles().length === 0) || !await canSend()) return;
  const content = prompt.value;
  prompt.value = "";
  attempt(drafts.savePrompt);
  await post({ role: "user", content, ...takeAttachments(), ...takeOriginal() });
}

/** @param {Message} message */
function post(message) {
  open.messages.push(message);
  open.title ||= [...message.content.trim() || (message.attachments?.[0]?.name ?? "An image")].slice(0, 80).join("");
  showControls();
  undo.forget();
  unsent.delete(open);
  attempt(() => drafts.moveTo(open.id));
  return answer(open);
}

async function takeFirstPick() {
  const model = byId("chat-picks").querySelector("[data-model]")?.getAttribute("data-model");
  if (!model) throw new Error("Choose a model first.");
  if (!await confirmed(`No model is on a disk yet. Download ${model}, the smallest?`, "Download")) return false;
  choose(model);
  attempt(listModels);
  return true;
}

composer.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(send);
});
composer.addEventListener("files", () => attempt(drafts.saveFiles));
prompt.addEventListener("input", () => attempt(drafts.savePrompt));
prompt.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
});

// Escape stops the answer wherever the focus is, unless it has something nearer to close.
addEventListener("keydown", ({ key, target, isComposing }) => {
  const editing = target instanceof Element && target.closest(".editing");
  const covered = document.querySelector("dialog[open], #alternatives:popover-open");
  if (key === "Escape" && !isComposing && !editing && !covered && composer.checkVisibility()) stop(open.id);
}, true);

handle({
  "stop": () => stop(open.id),
  "suggest"(_, source) {
    prompt.focus(); // The suggestions are about to go.
    ask(source.textContent ?? "");
  },
});
