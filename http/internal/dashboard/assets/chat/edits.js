// What a message's buttons do to its conversation.

/** @import { Conversation, Message } from "./conversation.js" */

import { byId, confirmed, handle } from "../dom.js";
import { imageTaskOf } from "./capabilities.js";
import { setOriginal } from "./imagemode.js";
import { availableModels } from "./loading.js";
import { choose, listModels } from "./picker.js";
import { answering, open, settledMessages } from "./state.js";
import { draw, saveEdits } from "./transcript.js";
import { answer, persist, stop } from "./turns.js";
import * as undo from "./undo.js";

/**
 * @param {Conversation} conversation
 * @returns {import("./message.js").Edits}
 */
export function editsOf(conversation) {
  const { messages } = conversation;
  /**
   * Removes a message and those after it. Returns the list from before, or nothing if the user declines.
   * @param {Message} message
   */
  const cut = async (message) => {
    const index = messages.indexOf(message);
    const later = messages.slice(index + 1).some(({ role }) => role === "user");
    if (later && !await confirmed("This replaces the messages after it.", "Replace")) return;
    const [replaced, before] = [{ messages: settledMessages(conversation) }, messages.slice(0, index)];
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
    if (messages.includes(message)) undo.offer(what, settledMessages(conversation));
    for (const list of [messages, turn?.replaced?.messages ?? []]) {
      if (list.includes(message)) list.splice(list.indexOf(message), 1, ...others);
    }
    draw();
    return persist(conversation);
  };
  return {
    typed: saveEdits,
    remove: (message) => replace("The message was deleted.", message),
    async rewrite(message, changes) {
      const { content, attachments = [], pictures = [] } = changes;
      if (!content.trim() && attachments.length + pictures.length === 0) {
        throw new Error("A message cannot be empty. Delete removes it.");
      }
      const { role, reasoning = "" } = message;
      if (role === "assistant") {
        return replace("The answer was edited.", message, { role, content, reasoning, remark: "edited" });
      }
      const replaced = await cut(message);
      if (!replaced) return;
      messages.push({ ...message, ...changes });
      await answer(conversation, { ...replaced, edit: { message, text: content } });
    },
    async regenerate(message, tokens) {
      const [replaced, content] = [await cut(message), tokens.map(({ text }) => text).join("")];
      if (replaced) await answer(conversation, replaced, { role: "assistant", content, tokens });
    },
    async resume(message) {
      const [replaced, { error: _, overflowed: __, ...kept }] = [await cut(message), structuredClone(message)];
      if (replaced) await answer(conversation, replaced, kept);
    },
    async editImage(image) {
      const editor = [open.model, ...await availableModels()].find((model) => imageTaskOf(model) === "edit");
      if (!editor) throw new Error("No model that edits images is on a disk. Find one under Models.");
      if (editor !== open.model) choose(editor);
      setOriginal(image);
      byId("prompt").focus();
      await Promise.all([persist(open), listModels()]);
    },
  };
}

handle({
  "undo"() {
    const messages = undo.take();
    if (!messages) return;
    const turn = answering.get(open.id);
    if (turn && !messages.includes(turn.message)) stop(open.id);
    open.messages.splice(0, Infinity, ...messages);
    draw();
    if (byId("undo").hidden) byId("prompt").focus();
    return persist(open);
  },
});
