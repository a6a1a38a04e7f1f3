// The chat page: which conversation is open, and what its controls do to it.

/** @import { Conversation, Message } from "./conversation.js" */

import { call, empty, fill } from "../api.js";
import { attempt, byId, confirmed, fieldsOf, handle, isAbort, messageOf, saveFile, toast } from "../dom.js";
import { cluster, instanceOf } from "../live.js";
import { readPrefList, rememberUse } from "../prefs.js";
import { streamAnswer } from "./answer.js";
import { attaching, pendingFiles, setPendingFiles, takeAttachments } from "./attachments.js";
import { begin, newId, toMarkdown } from "./conversation.js";
import * as drafts from "./drafts.js";
import { streamImages } from "./imagegen.js";
import { imageTaskOf, lookUp, setOriginal, showControlsFor, takeOriginal } from "./imagemode.js";
import { importWith, listConversations } from "./history.js";
import { closeDrawers, jumpToEnd } from "./layout.js";
import { availableModels, load, showReadiness, untilReady } from "./loading.js";
import { MessageView } from "./message.js";
import * as store from "./store.js";
import * as undo from "./undo.js";

const picker = byId("chat-model", HTMLSelectElement);
const prompt = byId("prompt", HTMLTextAreaElement);
const composer = byId("composer", HTMLFormElement);
const controls = byId("settings", HTMLFormElement);
const saveInterval = 2_000;

/** @type {WeakSet<Conversation>} The chats that have no message yet. */
const unsent = new WeakSet();

let open = newChat("");

/**
 * @typedef {object} Turn
 * @property {Conversation} conversation
 * @property {Message} message
 * @property {AbortController} stop
 * @property {Replaced | undefined} replaced Set until the new answer has some content.
 *
 * @typedef {object} Replaced
 * @property {Message[]} messages They stay saved, and come back if no answer does.
 * @property {{message: Message, text: string}} [edit] The edit that replaced them.
 */

/**
 * Answers go on while another conversation or page is shown.
 * @type {Map<string, Turn>}
 */
const answering = new Map();

/** @type {Map<Message, MessageView>} */
let views = new Map();

/** @param {string} model */
function newChat(model) {
  const conversation = begin(model);
  unsent.add(conversation);
  return conversation;
}

/** @param {string} id A saved conversation's id. If it is empty, the open conversation stays. */
export async function showChat(id) {
  if (id && id !== open.id) {
    open = answering.get(id)?.conversation ?? await store.load(id) ?? { ...begin(open.model), id };
    undo.forget();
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
    for (const { index, content, text } of draft.edits ?? []) {
      const view = views.get(open.messages[index]);
      if (open.messages[index]?.content === content && view?.editing === undefined) view?.edit(text);
    }
  }
  await Promise.all([listModels(), listConversations(open.id)]);
}

function showControls() {
  for (const field of controls.querySelectorAll("[name]")) {
    const name = field.getAttribute("name") ?? "";
    Object.assign(field, { value: name === "title" ? open.title : open.settings[name] ?? "" });
  }
}

function saveEdits() {
  const edits = open.messages.flatMap((message, index) => {
    const text = views.get(message)?.editing;
    return text === undefined ? [] : { index, content: message.content, text };
  });
  return drafts.save({ edits: edits.length > 0 ? edits : undefined });
}

/**
 * Moves a streaming answer to a copy of its chat, because the chat is about to be overwritten.
 * @param {string} id
 */
function forkAnswer(id) {
  const turn = answering.get(id);
  if (!turn) return;
  answering.delete(id);
  answering.set(turn.conversation.id = newId(), turn);
  if (turn.conversation === open) attempt(() => drafts.moveTo(open.id));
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
      if (id !== open.id) continue;
      open = saved ?? newChat(open.model);
      undo.forget();
    }
  }
  await (shown ? showOpen() : listConversations());
}

function draw() {
  const conversation = open;
  const edits = editsOf(conversation);
  views = new Map(
    conversation.messages.map((message) => [message, views.get(message) ?? new MessageView(message, edits)]),
  );
  byId("messages").replaceChildren(...[...views.values()].map(({ element }) => element));
  const turn = answering.get(conversation.id);
  if (turn) views.get(turn.message)?.update(true);
  byId("opening").hidden = views.size > 0;
  byId("send").hidden = Boolean(turn);
  byId("stop").hidden = !turn;
  if (views.size > 0 && location.hash.startsWith("#/chat")) {
    history.replaceState(null, "", `#/chat/${encodeURIComponent(open.id)}`);
  }
  jumpToEnd();
}

async function listModels() {
  const models = await availableModels();
  const likeliest = [...models.filter((model) => instanceOf(model)), ...readPrefList("recent"), ...models];
  open.model ||= likeliest.find((model) => models.includes(model)) ?? "";
  const options = [...new Set([...models, open.model])].map((model) => new Option(model || "No model yet", model));
  picker.replaceChildren(...options, new Option("Find another model…", "?"));
  picker.value = open.model;
  showReadiness(open.model);
  await showControlsFor(open.model);
  if (open.model) empty(byId("chat-picks"));
  else await fill(byId("chat-picks"), "/ui/picks");
}

/** @param {string} model */
function choose(model) {
  open.model = model;
  rememberUse(model);
  attempt(() => showControlsFor(model));
  attempt(() => load(model));
  attempt(() => call("/onboarding", { method: "POST" }));
}

/**
 * Returns a conversation as it is to be stored.
 * @param {Conversation} conversation
 */
function toStored(conversation) {
  return { ...conversation, messages: answering.get(conversation.id)?.replaced?.messages ?? conversation.messages };
}

/** @param {Conversation} conversation */
async function persist(conversation) {
  conversation.updated = Date.now();
  const kept = toStored(conversation);
  await Promise.all([
    kept.messages.length > 0 ? store.save(kept) : store.remove(kept.id),
    conversation === open && saveEdits(),
    conversation === open && kept.messages.length > 0 && drafts.save({ controls: undefined }),
  ]);
  await listConversations(open.id);
}

/**
 * Measures an answer's content. Image previews do not count.
 * @param {Message} message
 */
function answerSize({ content, reasoning = "", pictures = [] }) {
  return content.length + reasoning.length + pictures.filter(({ partial }) => !partial).length;
}

/**
 * Adds a message to a conversation, and has the model write or continue it.
 * @param {Conversation} conversation
 * @param {Replaced} [replaced]
 * @param {Message} message
 */
async function answer(conversation, replaced, message = { role: "assistant", content: "" }) {
  if (imageTaskOf(conversation.model)) message.pictures = [];
  const [turn, given] = [{ conversation, message, stop: new AbortController(), replaced }, answerSize(message)];
  answering.set(conversation.id, turn);
  conversation.messages.push(message);
  draw();
  if (!replaced) attempt(() => persist(conversation));
  const saving = setInterval(
    () => conversation.messages.length && store.saveQuietly(toStored(conversation)).catch(() => {}),
    saveInterval,
  );
  try {
    await untilReady(conversation.model, turn.stop.signal);
    await lookUp(conversation.model);
    const stream = imageTaskOf(conversation.model) ? streamImages : streamAnswer;
    await stream(conversation, message, turn.stop.signal, (prefill) => {
      if (answerSize(message) > given) dropReplaced(turn);
      views.get(message)?.update(true, prefill);
    });
  } catch (error) {
    if (isAbort(error)) message.remark = [message.remark, "stopped"].filter(Boolean).join(" · ");
    else message.error = messageOf(error);
  }
  clearInterval(saving);
  if (turn.replaced) toast(`No new answer came, so the old one stays. ${message.error ?? ""}`, "error");
  restoreReplaced(turn);
  if (answering.get(conversation.id) === turn) answering.delete(conversation.id);
  views.get(message)?.update(false);
  byId("send").hidden = answering.has(open.id);
  byId("stop").hidden = !answering.has(open.id);
  await persist(conversation);
}

/** @param {Turn} turn */
function dropReplaced(turn) {
  if (turn.replaced && turn.conversation === open) undo.offer("The answer was replaced.", turn.replaced.messages);
  turn.replaced = undefined;
}

/** @param {Turn} turn */
function restoreReplaced(turn) {
  const { conversation, replaced } = turn;
  if (!replaced) return;
  turn.replaced = undefined;
  conversation.messages.splice(0, Infinity, ...replaced.messages);
  if (conversation !== open) return;
  draw();
  if (replaced.edit) views.get(replaced.edit.message)?.edit(replaced.edit.text);
}

/** @param {string} id */
function stop(id) {
  const turn = answering.get(id);
  if (!turn) return;
  turn.stop.abort();
  answering.delete(id);
  restoreReplaced(turn);
}

/**
 * @param {Conversation} conversation
 * @returns {import("./message.js").Edits}
 */
function editsOf(conversation) {
  const { messages } = conversation;
  /**
   * Removes a message and those after it. Returns the list from before, or nothing if the user declines.
   * @param {Message} message
   */
  const cut = async (message) => {
    const index = messages.indexOf(message);
    const later = messages.slice(index + 1).some(({ role }) => role === "user");
    if (later && !await confirmed("This replaces the messages after it.", "Replace")) return;
    const [replaced, before] = [{ messages: [...toStored(conversation).messages] }, messages.slice(0, index)];
    stop(conversation.id);
    messages.splice(0, Infinity, ...before);
    return replaced;
  };
  /**
   * Replaces a message, also in the list that is restored if an answer fails.
   * @param {string} what
   * @param {Message} message
   * @param {Message[]} others Those that take its place.
   */
  const replace = (what, message, ...others) => {
    const turn = answering.get(conversation.id);
    if (turn?.message === message) stop(conversation.id);
    if (messages.includes(message)) undo.offer(what, [...toStored(conversation).messages]);
    for (const list of [messages, turn?.replaced?.messages ?? []]) {
      if (list.includes(message)) list.splice(list.indexOf(message), 1, ...others);
    }
    draw();
    return persist(conversation);
  };
  return {
    typed: saveEdits,
    remove: (message) => replace("The message was deleted.", message),
    async rewrite(message, content) {
      const { role, reasoning = "" } = message;
      if (role === "assistant") {
        return replace("The answer was edited.", message, { role, content, reasoning, remark: "edited" });
      }
      const replaced = await cut(message);
      if (!replaced) return;
      messages.push({ ...message, content });
      await answer(conversation, { ...replaced, edit: { message, text: content } });
    },
    async regenerate(message, tokens) {
      const [replaced, content] = [await cut(message), tokens.map(({ text }) => text).join("")];
      if (replaced) await answer(conversation, replaced, { role: "assistant", content, tokens });
    },
    async resume(message) {
      const [replaced, { error: _, ...kept }] = [await cut(message), structuredClone(message)];
      if (replaced) await answer(conversation, replaced, kept);
    },
    async editImage(image) {
      const editor = [open.model, ...await availableModels()].find((model) => imageTaskOf(model) === "edit");
      if (!editor) throw new Error("No model that edits images is on a disk. Find one under Models.");
      if (editor !== open.model) choose(picker.value = editor);
      setOriginal(image);
      prompt.focus();
    },
  };
}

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
  Object.assign(controls.elements.namedItem("title") ?? {}, { value: open.title });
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

function openNewChat() {
  open = newChat(open.model);
  undo.forget();
  if (location.hash !== "#/chat") location.hash = "/chat";
  else return showChat("");
}

/** @param {string} id */
function abandon(id) {
  const turn = answering.get(id);
  stop(id);
  turn?.conversation.messages.splice(0); // Or the end of its answer would save it again.
}

/** @param {string[]} ids */
async function forget(ids) {
  ids.forEach(abandon);
  prompt.value = "";
  setPendingFiles([]);
  await Promise.all([store.remove(...ids), drafts.remove(...ids, ...unsent.has(open) ? [drafts.unsent] : [])]);
  await openNewChat();
}

composer.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(send);
});
composer.addEventListener("files", () => attempt(drafts.saveFiles));
prompt.addEventListener("input", () => attempt(drafts.savePrompt));
prompt.addEventListener("keydown", (event) => {
  if (event.key === "Escape") stop(open.id);
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
});
picker.addEventListener("change", () => {
  if (picker.value === "?") location.hash = "/models";
  else if (picker.value) choose(picker.value);
});
controls.addEventListener("submit", (event) => event.preventDefault());
controls.addEventListener("input", () => {
  const { title, ...settings } = Object.fromEntries(fieldsOf(controls));
  Object.assign(open, { title, settings });
  attempt(() => drafts.save({ controls: { title, settings, model: open.model } }));
});
controls.addEventListener("change", () => attempt(() => persist(open)));
store.otherTabs.addEventListener("message", ({ data }) => attempt(() => syncFromStore(data)));
importWith(async (conversations) => {
  const ids = conversations.map(({ id }) => id);
  const shown = ids.includes(open.id);
  ids.forEach(forkAnswer); // Before the import is saved, which the answer would otherwise write over.
  await store.save(...conversations);
  await syncFromStore(ids, shown);
});
cluster.addEventListener("frame", () => showReadiness(open.model));
cluster.addEventListener("change", () => picker.checkVisibility() && listModels().catch(() => {}));

handle({
  "chat"(data) {
    open = newChat("");
    choose(data("model"));
    return openNewChat();
  },
  "new-chat": openNewChat,
  "stop": () => stop(open.id),
  "undo"() {
    const messages = undo.take();
    if (!messages) return;
    const turn = answering.get(open.id);
    if (turn && !messages.includes(turn.message)) stop(open.id);
    open.messages.splice(0, Infinity, ...messages);
    draw();
    return persist(open);
  },
  "suggest": (_, source) => void ask(source.textContent ?? ""),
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
