// The API's errors name its fields, and nodes by their ids. The page has labels for the first, and names for the second.

/** @type {Record<string, string>} */
const labels = {
  "advanced_params.guidance": "Guidance",
  "advanced_params.negative_prompt": "Negative prompt",
  "advanced_params.num_inference_steps": "Steps",
  "advanced_params.num_sync_steps": "Sync steps",
  "advanced_params.seed": "Seed",
  "chat_template_messages": "The chat",
  "context_length": "Context",
  "frequency_penalty": "Frequency penalty",
  "kv_bits": "KV cache",
  "layout.model": "Model",
  "max_concurrent": "Concurrent requests",
  "max_output_tokens": "Most tokens",
  "max_tokens": "Most tokens",
  "min_p": "Min p",
  "model_id": "Model",
  "partial_images": "Previews",
  "presence_penalty": "Presence penalty",
  "repetition_context_size": "Repetition window",
  "repetition_penalty": "Repetition penalty",
  "shardMetadata": "Model",
  "top_k": "Top k",
  "top_logprobs": "Confidence",
  "top_p": "Top p",
};

// A field may go on, as in "messages[2].content". After a slash or a quote, it is part of a name.
const fields = new RegExp(`(?<![\\w/"-])(${Object.keys(labels).join("|")})(?:\\[\\d+\\]|\\.\\w+)*(?![\\w/-])`, "g");

/** @type {Record<string, string>} */
let nodeNames = {};

/** @param {Record<string, string>} byShortId */
export function learnNodeNames(byShortId) {
  nodeNames = byShortId;
}

/** @param {string} message */
export function inUserTerms(message) {
  return message.replace(fields, (found, field) => labels[field] ?? found)
    .replace(/(?<=\bnode )[0-9a-f]{8}\b/g, (id) => nodeNames[id] ?? id);
}
