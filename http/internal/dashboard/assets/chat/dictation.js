// The microphone button: records, has the cluster transcribe, and adds the text to the message.

import { json } from "../api.js";
import { attempt, byId, handle, toast } from "../dom.js";
import { instanceOf } from "../live.js";

const microphone = byId("dictate");
const prompt = byId("prompt", HTMLTextAreaElement);
// A forgotten recording ends by itself, far below the API's limit.
const longestRecording = 10 * 60_000;

/** @type {{stop: () => void, transcribed: Promise<void>, discarded: AbortController} | undefined} */
let dictation;

/** A loaded model answers at once. Otherwise the largest on a disk is the most accurate. */
async function speechModel() {
  /** @type {{data: {id: string, capabilities: string[], storage_size_megabytes: number}[]}} */
  const { data } = await json("/v1/models");
  const models = data.filter(({ capabilities }) => capabilities.includes("transcription"))
    .sort((a, b) => b.storage_size_megabytes - a.storage_size_megabytes).map(({ id }) => id);
  if (models.length === 0) throw new Error("Dictation needs a speech model. Download a Whisper on the Models page.");
  return models.find((id) => instanceOf(id)) ?? models[0];
}

async function start() {
  if (!navigator.mediaDevices) throw new Error("Browsers allow the microphone only on localhost or over HTTPS.");
  const model = await speechModel();
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
    throw new Error(`The microphone cannot be used: ${error.message}`);
  });
  const [recorder, discarded] = [new MediaRecorder(stream), new AbortController()];
  /** @type {Promise<Blob>} */
  const recording = new Promise((resolve) => recorder.ondataavailable = ({ data }) => resolve(data));
  const timer = setTimeout(() => recorder.stop(), longestRecording);
  const transcribed = attempt(async () => {
    const file = await recording;
    clearTimeout(timer);
    for (const track of stream.getTracks()) track.stop();
    microphone.ariaPressed = "false";
    await transcribe(model, file, discarded.signal);
  }).finally(() => dictation = undefined);
  recorder.start();
  dictation = { stop: () => recorder.stop(), transcribed, discarded };
  microphone.ariaPressed = "true";
}

/**
 * @param {string} model
 * @param {Blob} file
 * @param {AbortSignal} signal
 */
async function transcribe(model, file, signal) {
  const body = new FormData();
  body.set("model", model);
  body.set("file", file);
  const { text } = await json("/v1/audio/transcriptions", { body, signal });
  if (!text) return toast("No speech was heard.");
  const space = /\S$/.test(prompt.value.slice(0, prompt.selectionStart)) ? " " : "";
  prompt.setRangeText(space + text, prompt.selectionStart, prompt.selectionEnd, "end");
  prompt.dispatchEvent(new Event("input"));
  prompt.focus();
}

function discard() {
  dictation?.discarded.abort();
  dictation?.stop();
}

handle({
  dictate() {
    if (!dictation) return start();
    dictation.stop();
    return dictation.transcribed;
  },
});

// The microphone must not stay on where its button cannot be seen.
addEventListener("hashchange", discard);
addEventListener("keydown", ({ key }) => key === "Escape" && discard());
