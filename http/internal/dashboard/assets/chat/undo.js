// Undo for deleted and replaced messages. It lasts until the chat is closed or gets a new message.

/** @import { Message } from "./conversation.js" */

import { byId } from "../dom.js";

/** @type {{what: string, messages: Message[]}[]} */
let steps = [];

/**
 * @param {string} what Says what was done.
 * @param {Message[]} messages Those from before it.
 */
export function offer(what, messages) {
  steps.push({ what, messages });
  show();
}

/** Returns the messages from before the last step, and drops that step. */
export function take() {
  const step = steps.pop();
  show();
  return step?.messages;
}

export function forget() {
  steps = [];
  show();
}

function show() {
  byId("undo").hidden = steps.length === 0;
  byId("undo-what").textContent = steps.at(-1)?.what ?? "";
}
