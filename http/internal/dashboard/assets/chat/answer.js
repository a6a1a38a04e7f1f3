// Streams one answer into the last message of a conversation.

/** @import { Conversation, Message, ChatImage } from "./conversation.js" */

import { StatusError } from "../api.js";
import { readsOnlyText } from "./capabilities.js";
import { textOf } from "./conversation.js";
import { shortName, whereIs } from "./loading.js";
import { eventsOf } from "./response.js";

const numbers = ["temperature", "top_p", "top_k", "min_p", "repetition_penalty", "seed"];

/** An answer's remark while no node can be reached. */
export const reconnecting = "Reconnecting…";

/** @typedef {{role: string, texts: string[], pictures: ChatImage[]}} Turn */

/** @param {Turn} turn */
function toChatMessage({ role, texts, pictures }) {
  const text = texts.filter(Boolean).join("\n\n");
  const images = pictures.map(({ src }) => ({ type: "image_url", image_url: { url: src } }));
  return { role, content: images.length > 0 ? [...images, { type: "text", text }] : text };
}

/**
 * Returns a message without the files that would make every later turn fail. The model is told of each.
 * @param {Message} message
 * @param {string} model
 * @param {boolean} overflowed Its answer failed, because the chat was too long.
 * @returns {Message}
 */
function readable({ role, content, attachments = [], pictures = [] }, model, overflowed) {
  if (role !== "user") return { role, content };
  const blind = readsOnlyText(model);
  const notes = [
    ...overflowed ? attachments.map(({ name }) => `[${name} was left out: it is too long.]`) : [],
    ...blind ? pictures.map(() => "[An image was left out: this model reads only text.]") : [],
  ];
  return {
    role,
    content: [...notes, content].filter(Boolean).join("\n\n"),
    attachments: overflowed ? [] : attachments,
    pictures: blind ? [] : pictures,
  };
}

/**
 * A message that has text already is continued. Only the controls that are set are sent, so the
 * model's own defaults hold.
 * @param {Conversation} conversation
 */
export function requestFor({ model, settings, messages }) {
  /** @type {Turn[]} */
  const turns = settings.system ? [{ role: "system", texts: [settings.system], pictures: [] }] : [];
  for (const [i, written] of messages.entries()) {
    const message = readable(written, model, Boolean(messages[i + 1]?.overflowed));
    const [{ role, pictures = [] }, text] = [message, textOf(message)];
    if (!text && pictures.length === 0) continue;
    // An answer that never began leaves two questions in a row, which some templates refuse.
    if (turns.at(-1)?.role !== role) turns.push({ role, texts: [], pictures: [] });
    turns.at(-1)?.texts.push(text);
    turns.at(-1)?.pictures.push(...pictures);
  }
  return {
    model,
    stream: true,
    background: true,
    store: false,
    chat_template_messages: turns.map(toChatMessage),
    ...Object.fromEntries(numbers.filter((name) => settings[name]).map((name) => [name, Number(settings[name])])),
    ...settings.thinking && { enable_thinking: settings.thinking === "on" },
    ...settings.confidence !== "off" && { top_logprobs: 5 },
  };
}

/**
 * @param {Conversation} conversation
 * @param {Message} message
 * @param {AbortSignal} signal
 * @param {(prefill?: number) => void} changed Gets the prefill's progress, from 0 to 1, until it ends.
 */
export async function streamAnswer(conversation, message, signal, changed) {
  const [{ model }, began, decoder] = [conversation, performance.now(), new TextDecoder()];
  // Tokens are kept only if they add up to the whole answer, which they do not after an edit.
  if (!message.content) message.tokens = [];
  let [firstAt, count, remote, ending] = [0, 0, 0, ""];
  /** @param {number} speed */
  const describe = (speed) => {
    const figures = [
      `first token in ${((firstAt - began) / 1000).toFixed(1)} s`,
      remote > 0 && `${remote} tokens prefilled by a linked instance`,
      speed > 0 && `${speed.toFixed(1)} tok/s`,
    ];
    message.remark = [`${shortName(model)} ${whereIs(model)}`, ...figures, ending].filter(Boolean).join(" · ");
  };

  const request = () => {
    const body = requestFor(conversation);
    const limit = Number(conversation.settings.max_tokens);
    if (count > 0 && !message.content) [message.reasoning, count] = ["", 0]; // Reasoning cannot be continued.
    return limit ? { ...body, max_output_tokens: count > 0 ? Math.max(limit - count, 1) : limit } : body;
  };

  let measured = 0;
  for await (const event of eventsOf(request, signal)) {
    if (event.type === "reconnecting") {
      message.remark = reconnecting;
      changed();
    } else if (event.type === "prefill_progress") {
      const { processed_tokens, total_tokens } = event.PrefillProgressChunk;
      changed(firstAt ? undefined : processed_tokens / total_tokens);
    } else if (event.type === "generation_stats") {
      [measured, remote] = [event.generation_tps, event.delegated_tokens];
    } else if (event.type === "response.failed") {
      throw new StatusError(event.response.error.message, 500, event.response.error.code);
    } else if (event.type === "response.completed" || event.type === "response.incomplete") {
      if (event.response.status === "cancelled") throw new Error("The request was cancelled.");
      if (event.response.status === "incomplete") ending = "cut off at its limit";
      firstAt ||= performance.now();
      describe(measured);
    } else if (event.type.endsWith("_text.delta")) {
      firstAt ||= performance.now();
      addDelta(message, event, decoder);
      describe(1000 * count++ / Math.max(performance.now() - firstAt, 1));
      changed();
    }
  }
}

/**
 * @typedef {{token: string, bytes: number[], logprob: number}} Logprob
 * @param {Message} message
 * @param {{type: string, delta: string, logprobs: (Logprob & {top_logprobs: Logprob[]})[]}} event
 * @param {TextDecoder} decoder
 */
function addDelta(message, { type, delta, logprobs }, decoder) {
  if (type !== "response.output_text.delta") {
    message.reasoning = (message.reasoning ?? "") + delta;
    return;
  }
  message.content += delta;
  for (const { bytes, logprob, top_logprobs } of logprobs) {
    message.tokens?.push({
      text: decoder.decode(new Uint8Array(bytes), { stream: true }), // A character may span tokens.
      p: Math.exp(logprob),
      others: top_logprobs.map((other) => [other.token, Math.exp(other.logprob)]),
    });
  }
}
