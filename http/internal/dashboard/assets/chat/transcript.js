// Draws the open conversation's messages.

/** @import { Conversation, Message } from "./conversation.js" */
/** @import { Edits } from "./message.js" */

import { byId } from "../dom.js";
import { arrange } from "../markup.js";
import * as drafts from "./drafts.js";
import { jumpToEnd } from "./layout.js";
import { MessageView } from "./message.js";
import { answering, open } from "./state.js";

const list = byId("messages");

/** @type {Map<Message, MessageView>} */
export let views = new Map();

/** @type {(conversation: Conversation) => Edits} */
let editsOf;

/** @param {typeof editsOf} edits Gives what the buttons of a conversation's messages do. */
export function editWith(edits) {
  editsOf = edits;
}

export function draw() {
  const edits = editsOf(open);
  const focused = [...list.children].findIndex((element) => element.contains(document.activeElement));
  views = new Map(open.messages.map((message) => [message, views.get(message) ?? new MessageView(message, edits)]));
  const elements = [...views.values()].map(({ element }) => element);
  arrange(list, elements);
  const turn = answering.get(open.id);
  if (turn) views.get(turn.message)?.update(true);
  byId("opening").hidden = views.size > 0;
  showSendOrStop();
  if (focused >= 0 && !list.contains(document.activeElement)) {
    (elements[focused] ?? elements.at(-1) ?? byId("prompt")).focus({ preventScroll: true });
  }
  if (views.size > 0 && location.hash.startsWith("#/chat")) {
    history.replaceState(null, "", `#/chat/${encodeURIComponent(open.id)}`);
  }
  jumpToEnd();
}

export function showSendOrStop() {
  const [shown, hidden] = (answering.has(open.id) ? ["stop", "send"] : ["send", "stop"]).map((id) => byId(id));
  if (document.activeElement === hidden) byId("prompt").focus();
  [shown.hidden, hidden.hidden] = [false, true];
}

export function saveEdits() {
  const edits = open.messages.flatMap((message, index) => {
    const text = views.get(message)?.editing;
    return text === undefined ? [] : { index, content: message.content, text };
  });
  return drafts.save({ edits: edits.length > 0 ? edits : undefined });
}

/** @param {drafts.Edit[]} edits */
export function restoreEdits(edits) {
  for (const { index, content, text } of edits) {
    const view = views.get(open.messages[index]);
    if (open.messages[index]?.content === content && view?.editing === undefined) view?.edit(text);
  }
}
