// The chat page: which conversation is open, and what its controls do to it.

/** @import { Conversation, Message } from "./conversation.js" */

import { call, empty, fill } from "../api.js";
import { attempt, byId, confirmed, fieldsOf, handle, isAbort, messageOf, saveFile, toast } from "../dom.js";
import { cluster, instanceOf } from "../live.js";
import { recallList, rememberUse } from "../prefs.js";
import { streamAnswer } from "./answer.js";
import { attaching, pendingFiles, setPendingFiles, takeAttachments } from "./attachments.js";
import { begin, newId, toMarkdown } from "./conversation.js";
import * as drafts from "./drafts.js";
import { streamPictures } from "./drawing.js";
import { craftOf, lookUp, setOriginal, showControlsFor, takeOriginal } from "./easel.js";
import { importWith, listConversations } from "./history.js";
import { closeDrawers, jumpToEnd } from "./layout.js";
import { load, modelsAtHand, showReadiness, untilReady } from "./loading.js";
import { MessageView } from "./message.js";
import * as store from "./store.js";
import * as undo from "./undo.js";

const picker = byId("chat-model", HTMLSelectElement);
const prompt = byId("prompt", HTMLTextAreaElement);
const composer = byId("composer", HTMLFormElement);
const controls = byId("settings", HTMLFormElement);
const saveInterval = 2_000;

/** @type {WeakSet<Conversation>} Those that have had no message yet. */
const unsent = new WeakSet();

let open = afresh("");

/**
 * @typedef {object} Turn
 * @property {Conversation} conversation
 * @property {Message} message
 * @property {AbortController} stop
 * @property {Former | undefined} former Set until there is something of an answer that replaces another.
 *
 * @typedef {object} Former
 * @property {Message[]} messages They stay saved, and come back if no answer does.
 * @property {{message: Message, text: string}} [edit] The edit that they were replaced for.
 */

/**
 * Answers go on while another conversation or page is shown.
 * @type {Map<string, Turn>}
 */
const answering = new Map();

/** @type {Map<Message, MessageView>} */
let views = new Map();

/** @param {string} model */
function afresh(model) {
  const conversation = begin(model);
  unsent.add(conversation);
  return conversation;
}

/** @param {string} id A saved conversation's, or else the page stays with the one that it has. */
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
 * Lets an answer that is under way go on in a copy, because its chat is about to be another.
 * @param {string} id
 */
function divert(id) {
  const turn = answering.get(id);
  if (!turn) return;
  answering.delete(id);
  answering.set(turn.conversation.id = newId(), turn);
  if (turn.conversation === open) attempt(() => drafts.moveTo(open.id));
}

/**
 * Takes over what another tab or an import has saved or deleted.
 * @param {string[]} ids
 */
async function catchUp(ids, shown = ids.includes(open.id)) {
  for (const id of ids.filter((id) => id === open.id || answering.has(id))) {
    const saved = await store.load(id);
    if (saved && answering.has(id)) {
      divert(id);
    } else {
      abandon(id);
      if (id !== open.id) continue;
      open = saved ?? afresh(open.model);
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
  const models = await modelsAtHand();
  const likeliest = [...models.filter((model) => instanceOf(model)), ...recallList("recent"), ...models];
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
function lasting(conversation) {
  return { ...conversation, messages: answering.get(conversation.id)?.former?.messages ?? conversation.messages };
}

/** @param {Conversation} conversation */
async function keep(conversation) {
  conversation.updated = Date.now();
  const kept = lasting(conversation);
  await Promise.all([
    kept.messages.length > 0 ? store.save(kept) : store.remove(kept.id),
    conversation === open && saveEdits(),
    conversation === open && kept.messages.length > 0 && drafts.save({ controls: undefined }),
  ]);
  await listConversations(open.id);
}

/**
 * Measures how much there is of an answer. A preview of a picture is none.
 * @param {Message} message
 */
function extent({ content, reasoning = "", pictures = [] }) {
  return content.length + reasoning.length + pictures.filter(({ partial }) => !partial).length;
}

/**
 * Adds a message to a conversation, and has the model write it or go on with it.
 * @param {Conversation} conversation
 * @param {Former} [former]
 * @param {Message} message
 */
async function answer(conversation, former, message = { role: "assistant", content: "" }) {
  if (craftOf(conversation.model)) message.pictures = [];
  const [turn, given] = [{ conversation, message, stop: new AbortController(), former }, extent(message)];
  answering.set(conversation.id, turn);
  conversation.messages.push(message);
  draw();
  if (!former) attempt(() => keep(conversation));
  const saving = setInterval(
    () => conversation.messages.length && store.saveQuietly(lasting(conversation)).catch(() => {}),
    saveInterval,
  );
  try {
    await untilReady(conversation.model, turn.stop.signal);
    await lookUp(conversation.model);
    const stream = craftOf(conversation.model) ? streamPictures : streamAnswer;
    await stream(conversation, message, turn.stop.signal, (prefill) => {
      if (extent(message) > given) dropFormer(turn);
      views.get(message)?.update(true, prefill);
    });
  } catch (error) {
    if (isAbort(error)) message.remark = [message.remark, "stopped"].filter(Boolean).join(" · ");
    else message.error = messageOf(error);
  }
  clearInterval(saving);
  if (turn.former) toast(`No new answer came, so the old one stays. ${message.error ?? ""}`, "error");
  restoreFormer(turn);
  if (answering.get(conversation.id) === turn) answering.delete(conversation.id);
  views.get(message)?.update(false);
  byId("send").hidden = answering.has(open.id);
  byId("stop").hidden = !answering.has(open.id);
  await keep(conversation);
}

/** @param {Turn} turn */
function dropFormer(turn) {
  if (turn.former && turn.conversation === open) undo.offer("The answer was replaced.", turn.former.messages);
  turn.former = undefined;
}

/** @param {Turn} turn */
function restoreFormer(turn) {
  const { conversation, former } = turn;
  if (!former) return;
  turn.former = undefined;
  conversation.messages.splice(0, Infinity, ...former.messages);
  if (conversation !== open) return;
  draw();
  if (former.edit) views.get(former.edit.message)?.edit(former.edit.text);
}

/** @param {string} id */
function stop(id) {
  const turn = answering.get(id);
  if (!turn) return;
  turn.stop.abort();
  answering.delete(id);
  restoreFormer(turn);
}

/**
 * @param {Conversation} conversation
 * @returns {import("./message.js").Edits}
 */
function editsOf(conversation) {
  const { messages } = conversation;
  /**
   * Cuts off a message and those after it. It returns all that there were, unless the user declines.
   * @param {Message} message
   */
  const cut = async (message) => {
    const index = messages.indexOf(message);
    const later = messages.slice(index + 1).some(({ role }) => role === "user");
    if (later && !await confirmed("This replaces the messages after it.", "Replace")) return;
    const [former, before] = [{ messages: [...lasting(conversation).messages] }, messages.slice(0, index)];
    stop(conversation.id);
    messages.splice(0, Infinity, ...before);
    return former;
  };
  /**
   * Changes the messages, and with them any that are waiting to be replaced.
   * @param {string} what
   * @param {Message} message
   * @param {Message[]} others Those that take its place.
   */
  const replace = (what, message, ...others) => {
    const turn = answering.get(conversation.id);
    if (turn?.message === message) stop(conversation.id);
    if (messages.includes(message)) undo.offer(what, [...lasting(conversation).messages]);
    for (const list of [messages, turn?.former?.messages ?? []]) {
      if (list.includes(message)) list.splice(list.indexOf(message), 1, ...others);
    }
    draw();
    return keep(conversation);
  };
  return {
    typed: saveEdits,
    remove: (message) => replace("The message was deleted.", message),
    async rewrite(message, content) {
      const { role, reasoning = "" } = message;
      if (role === "assistant") {
        return replace("The answer was edited.", message, { role, content, reasoning, remark: "edited" });
      }
      const former = await cut(message);
      if (!former) return;
      messages.push({ ...message, content });
      await answer(conversation, { ...former, edit: { message, text: content } });
    },
    async regenerate(message, tokens) {
      const [former, content] = [await cut(message), tokens.map(({ text }) => text).join("")];
      if (former) await answer(conversation, former, { role: "assistant", content, tokens });
    },
    async goOn(message) {
      const [former, { error: _, ...kept }] = [await cut(message), structuredClone(message)];
      if (former) await answer(conversation, former, kept);
    },
    async editPicture(picture) {
      const editor = [open.model, ...await modelsAtHand()].find((model) => craftOf(model) === "edit");
      if (!editor) throw new Error("No model that edits images is on a disk. Find one under Models.");
      if (editor !== open.model) choose(picker.value = editor);
      setOriginal(picture);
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

function startAfresh() {
  open = afresh(open.model);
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
  await startAfresh();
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
controls.addEventListener("change", () => attempt(() => keep(open)));
store.otherTabs.addEventListener("message", ({ data }) => attempt(() => catchUp(data)));
importWith(async (conversations) => {
  const ids = conversations.map(({ id }) => id);
  const shown = ids.includes(open.id);
  ids.forEach(divert); // Before the import is saved, which the answer would otherwise write over.
  await store.save(...conversations);
  await catchUp(ids, shown);
});
cluster.addEventListener("frame", () => showReadiness(open.model));
cluster.addEventListener("change", () => picker.checkVisibility() && listModels().catch(() => {}));

handle({
  "chat"(data) {
    open = afresh("");
    choose(data("model"));
    return startAfresh();
  },
  "new-chat": startAfresh,
  "stop": () => stop(open.id),
  "undo"() {
    const messages = undo.take();
    if (!messages) return;
    const turn = answering.get(open.id);
    if (turn && !messages.includes(turn.message)) stop(open.id);
    open.messages.splice(0, Infinity, ...messages);
    draw();
    return keep(open);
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
