// The chat page: which conversation is open, and what its controls do to it.

/** @import { Conversation, Message } from "./conversation.js" */

import { call, empty, fill } from "../api.js";
import { attempt, byId, confirmed, fieldsOf, handle, isAbort, messageOf, saveFile } from "../dom.js";
import { cluster, instanceOf } from "../live.js";
import { recallList, rememberUse } from "../prefs.js";
import { streamAnswer } from "./answer.js";
import { attaching, hasAttachments, takeAttachments } from "./attachments.js";
import { begin, newId, toMarkdown } from "./conversation.js";
import { streamPictures } from "./drawing.js";
import { craftOf, lookUp, setOriginal, showControlsFor, takeOriginal } from "./easel.js";
import { listConversations } from "./history.js";
import { closeDrawers, jumpToEnd } from "./layout.js";
import { load, modelsAtHand, showReadiness, untilReady } from "./loading.js";
import { MessageView } from "./message.js";
import * as store from "./store.js";

const picker = byId("chat-model", HTMLSelectElement);
const prompt = byId("prompt", HTMLTextAreaElement);
const composer = byId("composer", HTMLFormElement);
const controls = byId("settings", HTMLFormElement);
const saveInterval = 2_000;

let open = begin("");

/**
 * Answers go on while another conversation or page is shown.
 * @type {Map<string, {conversation: Conversation, message: Message, stop: AbortController}>}
 */
const answering = new Map();

/** @type {Map<Message, MessageView>} */
let views = new Map();

/** @param {string} id A saved conversation's, or else the page stays with the one that it has. */
export async function showChat(id) {
  if (id && id !== open.id) open = answering.get(id)?.conversation ?? await store.load(id) ?? begin(open.model);
  closeDrawers();
  const shown = showOpen();
  prompt.focus();
  await shown;
}

async function showOpen() {
  draw();
  for (const field of controls.querySelectorAll("[name]")) {
    const name = field.getAttribute("name") ?? "";
    Object.assign(field, { value: name === "title" ? open.title : open.settings[name] ?? "" });
  }
  await Promise.all([listModels(), listConversations(open.id)]);
}

/**
 * Takes over what another tab has saved or deleted. An answer under way here goes on in a copy.
 * @param {string[]} ids
 */
async function catchUp(ids) {
  const shown = ids.includes(open.id);
  for (const id of ids.filter((id) => id === open.id || answering.has(id))) {
    const [saved, turn] = [await store.load(id), answering.get(id)];
    if (turn && saved) {
      answering.delete(id);
      answering.set(turn.conversation.id = newId(), turn);
    } else {
      abandon(id);
      if (id === open.id) open = saved ?? begin(open.model);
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

/** @param {Conversation} conversation */
async function keep(conversation) {
  conversation.updated = Date.now();
  await (conversation.messages.length > 0 ? store.save(conversation) : store.remove(conversation.id));
  await listConversations(open.id);
}

/**
 * Adds a message to a conversation, and has the model write it or go on with it.
 * @param {Conversation} conversation
 * @param {Message} message
 */
async function answer(conversation, message = { role: "assistant", content: "" }) {
  if (craftOf(conversation.model)) message.pictures = [];
  const turn = { conversation, message, stop: new AbortController() };
  answering.set(conversation.id, turn);
  conversation.messages.push(message);
  draw();
  attempt(() => keep(conversation));
  const saving = setInterval(
    () => conversation.messages.length && store.saveQuietly(conversation).catch(() => {}),
    saveInterval,
  );
  try {
    await untilReady(conversation.model, turn.stop.signal);
    await lookUp(conversation.model);
    const stream = craftOf(conversation.model) ? streamPictures : streamAnswer;
    await stream(conversation, message, turn.stop.signal, (prefill) => views.get(message)?.update(true, prefill));
  } catch (error) {
    if (isAbort(error)) message.remark = [message.remark, "stopped"].filter(Boolean).join(" · ");
    else message.error = messageOf(error);
  }
  clearInterval(saving);
  if (answering.get(conversation.id) === turn) answering.delete(conversation.id);
  views.get(message)?.update(false);
  byId("send").hidden = answering.has(open.id);
  byId("stop").hidden = !answering.has(open.id);
  await keep(conversation);
}

/** @param {string} id */
function stop(id) {
  answering.get(id)?.stop.abort();
  answering.delete(id);
}

/**
 * @param {Conversation} conversation
 * @returns {import("./message.js").Edits}
 */
function editsOf(conversation) {
  const { messages } = conversation;
  /**
   * Cuts off a message and those after it, and reports whether it did.
   * @param {Message} message
   */
  const cut = async (message) => {
    const later = messages.slice(messages.indexOf(message) + 1).some(({ role }) => role === "user");
    if (later && !await confirmed("This replaces the messages after it.", "Replace")) return false;
    stop(conversation.id);
    messages.length = messages.indexOf(message);
    return true;
  };
  return {
    async rewrite(message, content) {
      if (message.role === "assistant") {
        messages[messages.indexOf(message)] = {
          role: "assistant",
          content,
          reasoning: message.reasoning ?? "",
          remark: "edited",
        };
        draw();
        await keep(conversation);
      } else if (await cut(message)) {
        messages.push({ ...message, content });
        await answer(conversation);
      }
    },
    async regenerate(message, tokens) {
      const content = tokens.map(({ text }) => text).join("");
      if (await cut(message)) await answer(conversation, { role: "assistant", content, tokens });
    },
    async goOn(message) {
      const { error: _, ...kept } = message;
      if (await cut(message)) await answer(conversation, kept);
    },
    async editPicture(picture) {
      const editor = [open.model, ...await modelsAtHand()].find((model) => craftOf(model) === "edit");
      if (!editor) throw new Error("No model that edits images is on a disk. Find one under Models.");
      if (editor !== open.model) choose(picker.value = editor);
      setOriginal(picture);
      prompt.focus();
    },
    remove(message) {
      if (answering.get(conversation.id)?.message === message) stop(conversation.id);
      messages.splice(messages.indexOf(message), 1);
      draw();
      return keep(conversation);
    },
  };
}

/** @param {string} text */
export function ask(text) {
  prompt.value = text;
  composer.requestSubmit();
}

async function send() {
  await attaching;
  if (answering.has(open.id) || (!prompt.value.trim() && !hasAttachments()) || !(open.model || await takeFirstPick())) {
    return;
  }
  const message = { role: /** @type {const} */ ("user"), content: prompt.value, ...takeAttachments() };
  prompt.value = "";
  open.messages.push({ ...message, ...takeOriginal() });
  open.title ||= [...message.content.trim() || (message.attachments[0]?.name ?? "An image")].slice(0, 80).join("");
  Object.assign(controls.elements.namedItem("title") ?? {}, { value: open.title });
  await answer(open);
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
  open = begin(open.model);
  if (location.hash !== "#/chat") location.hash = "/chat";
  else return showChat("");
}

/** @param {string} id */
function abandon(id) {
  answering.get(id)?.conversation.messages.splice(0); // Or the end of its answer would save it again.
  stop(id);
}

/** @param {string[]} ids */
async function forget(ids) {
  ids.forEach(abandon);
  await store.remove(...ids);
  await startAfresh();
}

composer.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(send);
});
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
});
controls.addEventListener("change", () => attempt(() => keep(open)));
store.otherTabs.addEventListener("message", ({ data }) => attempt(() => catchUp(data)));
cluster.addEventListener("frame", () => showReadiness(open.model));
cluster.addEventListener("change", () => picker.checkVisibility() && listModels().catch(() => {}));

handle({
  "chat"(data) {
    open = begin("");
    choose(data("model"));
    return startAfresh();
  },
  "new-chat": startAfresh,
  "stop": () => stop(open.id),
  "suggest": (_, source) => ask(source.textContent ?? ""),
  "export-markdown": () =>
    saveFile(`${open.title.slice(0, 60) || "chat"}.md`, new Blob([toMarkdown(open)], { type: "text/markdown" })),
  "delete-chat": async () => await confirmed("Delete this chat?", "Delete") && forget([open.id]),
  async "delete-all-chats"() {
    if (await confirmed("Delete every chat in this browser?", "Delete all")) {
      await forget((await store.all()).map(({ id }) => id));
    }
  },
});
