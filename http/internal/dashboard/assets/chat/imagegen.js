// Streams the generated images of one request into the last message of a conversation.

/** @import { Conversation, Message, ChatImage } from "./conversation.js" */

import { call, linesOf } from "../api.js";
import { imageTaskOf } from "./capabilities.js";
import { shortName, whereIs } from "./loading.js";
import { fileOf } from "./images.js";

const advancedNumbers = ["seed", "num_inference_steps", "guidance", "num_sync_steps"];

/** @param {Conversation} conversation */
function requestFor({ model, settings, messages }) {
  /** @param {string} name */
  const control = (name) => settings[`image_${name}`] || "";
  const numbers = advancedNumbers.filter(control).map((name) => [name, Number(control(name))]);
  return {
    model,
    prompt: messages.findLast(({ role }) => role === "user")?.content ?? "",
    size: control("size"),
    quality: control("quality"),
    output_format: control("format"),
    n: Number(control("count") || 1),
    stream: true,
    stream_format: "openai", // It streams progress even without previews.
    partial_images: Number(control("previews") || 3),
    advanced_params: {
      seed: crypto.getRandomValues(new Uint32Array(1))[0], // Chosen here, so that it can be shown.
      negative_prompt: control("negative_prompt"),
      ...Object.fromEntries(numbers),
    },
  };
}

/**
 * An edit starts from the latest image in the conversation, whoever put it there.
 * @param {object} request
 * @param {Conversation} conversation
 */
function formFor(request, { messages }) {
  const original = messages.flatMap(({ pictures = [] }) => pictures).findLast(({ partial }) => !partial);
  if (!original) throw new Error("This model edits images. Attach one, and send the message again.");
  const form = new FormData();
  for (const [name, value] of Object.entries(request)) {
    form.set(name, typeof value === "string" ? value : JSON.stringify(value));
  }
  form.set("image", fileOf(original));
  return form;
}

/**
 * @param {Conversation} conversation
 * @param {Message} message
 * @param {AbortSignal} signal
 * @param {(progress: number) => void} changed
 */
export async function streamImages(conversation, message, signal, changed) {
  const [{ model }, request, began] = [conversation, requestFor(conversation), performance.now()];
  /** @type {ChatImage[]} */
  const pictures = message.pictures = [];
  const reply = imageTaskOf(model) === "edit"
    ? await call("/v1/images/edits", { body: formFor(request, conversation), signal })
    : await call("/v1/images/generations", { body: request, signal });

  let progress = 0;
  for await (const line of linesOf(reply)) {
    const [, kind, data] = /^(data:|: \w+) (.*)/s.exec(line) ?? [];
    if (kind === ": image_progress") {
      const { steps_done, total_steps } = JSON.parse(data);
      progress = steps_done / total_steps;
      message.remark = `step ${steps_done} of ${total_steps}`;
    } else if (kind === "data:") {
      const { error, type, image_index, output_format, b64_json, size } = JSON.parse(data);
      if (error) throw new Error(error.message);
      const partial = !type.endsWith(".completed");
      pictures[image_index] = { src: `data:image/${output_format};base64,${b64_json}`, ...partial && { partial } };
      if (!partial && pictures.length === request.n) {
        const [seconds, { seed }] = [(performance.now() - began) / 1000, request.advanced_params];
        message.remark = `${shortName(model)} ${whereIs(model)} · ${size} · seed ${seed} · ${seconds.toFixed(1)} s`;
      }
    }
    changed(progress);
  }
  if (pictures.filter(({ partial }) => !partial).length < request.n) {
    throw new Error("The connection to this node ended before the image was finished.");
  }
}
