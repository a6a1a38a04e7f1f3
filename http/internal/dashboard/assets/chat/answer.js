// Streams one answer into the last message of a conversation.

/** @import { Conversation, Message, ChatImage } from "./conversation.js" */

import { call, linesOf } from "../api.js";
import { textOf } from "./conversation.js";
import { shortName, whereIs } from "./loading.js";

const numbers = ["temperature", "top_p", "top_k", "min_p", "repetition_penalty", "max_tokens", "seed"];

/** @typedef {{role: string, texts: string[], pictures: ChatImage[]}} Turn */

/** @param {Turn} turn */
function toChatMessage({ role, texts, pictures }) {
  const text = texts.filter(Boolean).join("\n\n");
  const images = pictures.map(({ src }) => ({ type: "image_url", image_url: { url: src } }));
  return { role, content: images.length > 0 ? [...images, { type: "text", text }] : text };
}

/**
 * A message that has text already is continued. Only the controls that are set are sent, so the
 * model's own defaults hold.
 * @param {Conversation} conversation
 */
export function requestFor({ model, settings, messages }) {
  /** @type {Turn[]} */
  const turns = settings.system ? [{ role: "system", texts: [settings.system], pictures: [] }] : [];
  for (const message of messages) {
    const { role } = message;
    const [text, pictures] = [textOf(message), role === "user" && message.pictures || []];
    if (!text && pictures.length === 0) continue;
    // An answer that never began leaves two questions in a row, which some templates refuse.
    if (turns.at(-1)?.role !== role) turns.push({ role, texts: [], pictures: [] });
    turns.at(-1)?.texts.push(text);
    turns.at(-1)?.pictures.push(...pictures);
  }
  return {
    model,
    stream: true,
    messages: turns.map(toChatMessage),
    ...Object.fromEntries(numbers.filter((name) => settings[name]).map((name) => [name, Number(settings[name])])),
    ...settings.thinking && { enable_thinking: settings.thinking === "on" },
    ...settings.confidence !== "off" && { logprobs: true, top_logprobs: 5 },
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
  let [firstAt, count, ending] = [0, 0, ""];
  /** @param {number} speed */
  const describe = (speed) => {
    const figures = [
      `first token in ${((firstAt - began) / 1000).toFixed(1)} s`,
      speed > 0 && `${speed.toFixed(1)} tok/s`,
    ];
    message.remark = [`${shortName(model)} ${whereIs(model)}`, ...figures, ending].filter(Boolean).join(" · ");
  };

  for await (const line of linesOf(await call("/v1/chat/completions", { body: requestFor(conversation), signal }))) {
    const [, kind, data] = /^(data:|: \w+) (.*)/s.exec(line) ?? [];
    if (data === "[DONE]") return;
    if (kind === ": prefill_progress") {
      const { processed_tokens, total_tokens } = JSON.parse(data).PrefillProgressChunk;
      changed(firstAt ? undefined : processed_tokens / total_tokens);
    } else if (kind === ": generation_stats") {
      describe(JSON.parse(data).generation_tps);
    } else if (kind === "data:") {
      const { error, choices } = JSON.parse(data);
      if (error) throw new Error(error.message);
      const { delta = {}, logprobs, finish_reason } = choices[0] ?? {};
      firstAt ||= performance.now();
      message.content += delta.content ?? "";
      for (const { bytes, logprob, top_logprobs } of logprobs?.content ?? []) {
        /** @type {{token: string, logprob: number}[]} */
        const top = top_logprobs;
        const text = decoder.decode(new Uint8Array(bytes), { stream: true }); // A character may span tokens.
        message.tokens?.push({
          text,
          p: Math.exp(logprob),
          others: top.map((t) => [t.token, Math.exp(t.logprob)]),
        });
      }
      if (delta.reasoning_content) {
        message.reasoning = (message.reasoning ?? "") + delta.reasoning_content;
        if (!message.content) message.tokens = [];
      }
      if (finish_reason === "length") ending = "cut off at its limit";
      describe(1000 * count++ / Math.max(performance.now() - firstAt, 1));
      changed();
    }
  }
  throw new Error("The connection to this node ended before the answer did.");
}
