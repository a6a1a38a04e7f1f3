// Starts, stops and saves answers.

/** @import { Conversation, Message } from "./conversation.js" */
/** @import { Replaced, Turn } from "./state.js" */

import { StatusError } from "../api.js";
import { attempt, isAbort, messageOf, toast } from "../dom.js";
import { reconnecting, streamAnswer } from "./answer.js";
import { imageTaskOf, lookUp } from "./capabilities.js";
import { newId } from "./conversation.js";
import * as drafts from "./drafts.js";
import { listConversations } from "./history.js";
import { streamImages } from "./imagegen.js";
import { untilReady } from "./loading.js";
import { answering, open, toStored } from "./state.js";
import * as store from "./store.js";
import { draw, saveEdits, showSendOrStop, views } from "./transcript.js";
import * as undo from "./undo.js";

const saveInterval = 2_000;

/** @param {Conversation} conversation */
export async function persist(conversation) {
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
export async function answer(conversation, replaced, message = { role: "assistant", content: "" }) {
  if (imageTaskOf(conversation.model)) message.pictures = [];
  const [turn, given] = [{ conversation, message, stop: new AbortController(), replaced }, answerSize(message)];
  answering.set(conversation.id, turn);
  conversation.messages.push(message);
  draw();
  if (!replaced) attempt(() => persist(conversation));
  const save = () => conversation.messages.length && store.saveQuietly(toStored(conversation)).catch(() => {});
  const saving = setInterval(save, saveInterval);
  addEventListener("pagehide", save);
  try {
    await untilReady(conversation.model, turn.stop.signal);
    await lookUp(conversation.model);
    const stream = imageTaskOf(conversation.model) ? streamImages : streamAnswer;
    await stream(conversation, message, turn.stop.signal, (prefill) => {
      if (answerSize(message) > given) dropReplaced(turn);
      views.get(message)?.update(true, prefill);
    });
  } catch (error) {
    recordFailure(message, error);
  }
  clearInterval(saving);
  removeEventListener("pagehide", save);
  if (turn.replaced) toast(`No new answer came, so the old one stays. ${message.error ?? ""}`, "error");
  restoreReplaced(turn);
  if (answering.get(conversation.id) === turn) answering.delete(conversation.id);
  views.get(message)?.update(false);
  showSendOrStop();
  await persist(conversation);
}

/**
 * @param {Message} message
 * @param {unknown} error
 */
function recordFailure(message, error) {
  if (message.remark === reconnecting) delete message.remark;
  if (isAbort(error)) {
    message.remark = [message.remark, "stopped"].filter(Boolean).join(" · ");
  } else if (error instanceof StatusError && error.code === "context_length_exceeded") {
    message.overflowed = true;
    message.error = "The chat is too long for this model. Shorten a message, remove a file, or start a new chat.";
  } else {
    message.error = messageOf(error);
  }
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
export function stop(id) {
  const turn = answering.get(id);
  if (!turn) return;
  turn.stop.abort();
  answering.delete(id);
  restoreReplaced(turn);
}

/** @param {string} id */
export function abandon(id) {
  const turn = answering.get(id);
  stop(id);
  turn?.conversation.messages.splice(0); // Or the end of its answer would save it again.
}

/**
 * Moves a streaming answer to a copy of its chat, because the chat is about to be overwritten.
 * @param {string} id
 */
export function forkAnswer(id) {
  const turn = answering.get(id);
  if (!turn) return;
  answering.delete(id);
  answering.set(turn.conversation.id = newId(), turn);
  if (turn.conversation === open) attempt(() => drafts.moveTo(open.id));
}
