// Which conversation is open, and which are being answered.

/** @import { Conversation, Message } from "./conversation.js" */

import { begin } from "./conversation.js";
import * as undo from "./undo.js";

/** @type {WeakSet<Conversation>} The chats that have no message yet. */
export const unsent = new WeakSet();

export let open = newChat("");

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
export const answering = new Map();

/** @param {string} model */
export function newChat(model) {
  const conversation = begin(model);
  unsent.add(conversation);
  return conversation;
}

/** @param {Conversation} conversation */
export function setOpen(conversation) {
  open = conversation;
  undo.forget();
}

/**
 * Returns a conversation as it is to be stored. An answer under way is stored as it must look if the page closes.
 * @param {Conversation} conversation
 * @returns {Conversation}
 */
export function toStored(conversation) {
  const turn = answering.get(conversation.id);
  const error = "This answer was cut off when its page closed.";
  const messages = settledMessages(conversation).map((m) => m === turn?.message ? { ...m, error } : m);
  return { ...conversation, messages };
}

/**
 * Returns a copy of the messages, or of those that a new answer has yet to replace.
 * @param {Conversation} conversation
 */
export function settledMessages(conversation) {
  return [...answering.get(conversation.id)?.replaced?.messages ?? conversation.messages];
}
