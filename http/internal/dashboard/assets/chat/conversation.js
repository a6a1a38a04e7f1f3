// What a conversation is, as it is stored, exported and imported.

/** Later releases must still read this version, from browsers and from exported files. */
const version = 1;

/**
 * @typedef {object} Conversation
 * @property {number} version
 * @property {string} id
 * @property {string} title
 * @property {number} updated
 * @property {string} model
 * @property {Record<string, string>} settings The controls' values. An empty one means the model's default.
 * @property {Message[]} messages
 *
 * @typedef {object} Message
 * @property {"user" | "assistant"} role
 * @property {string} content
 * @property {Attachment[]} [attachments]
 * @property {ChatImage[]} [pictures] Attached or generated images. Stored chats fix this name.
 * @property {string} [reasoning]
 * @property {Token[]} [tokens]
 * @property {string} [remark] The model and its speed.
 * @property {string} [error]
 * @property {boolean} [overflowed] The error is that the chat was too long for the model.
 *
 * @typedef {{name: string, text: string}} Attachment
 * @typedef {{src: string, partial?: boolean}} ChatImage The source is a data URL.
 * @typedef {{text: string, p: number, others: [string, number][]}} Token
 */

/**
 * @param {string} model
 * @returns {Conversation}
 */
export function begin(model) {
  return { version, id: newId(), title: "", updated: Date.now(), model, settings: {}, messages: [] };
}

export function newId() {
  return Array.from(crypto.getRandomValues(new Uint32Array(2)), (n) => n.toString(36)).join("");
}

/**
 * Returns a message as the model reads it.
 * @param {Message} message
 */
export function textOf({ content, attachments = [] }) {
  const quoted = attachments.map(({ name, text }) => {
    const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
    const fence = "`".repeat(longest + 1);
    return `${name}:\n${fence}\n${text}\n${fence}`;
  });
  return [...quoted, content].join("\n\n");
}

/** @param {Conversation} conversation */
export function toMarkdown({ title, settings, messages }) {
  const turns = messages.flatMap((message) => [
    `## ${message.role === "user" ? "You" : "Assistant"}`,
    ...(message.pictures ?? []).map(({ src }) => `![An image](${src})`),
    textOf(message),
  ]).filter(Boolean);
  return [`# ${title}`, ...settings.system ? [`## System\n\n${settings.system}`] : [], ...turns].join("\n\n") + "\n";
}

// A string names a type, a list has the shape of its elements, and a field with "?" may be absent.
const shape = {
  id: "string",
  title: "string",
  updated: "number",
  model: "string",
  settings: {},
  messages: [{
    "role": "string",
    "content": "string",
    "attachments?": [{ name: "string", text: "string" }],
    "pictures?": [{ "src": "string", "partial?": "boolean" }],
    "reasoning?": "string",
    "tokens?": [{ text: "string", p: "number", others: [{ 0: "string", 1: "number" }] }],
    "remark?": "string",
    "error?": "string",
    "overflowed?": "boolean",
  }],
};

/**
 * Reads an export. If any of it is wrong it throws, so that nothing is half imported.
 * @param {string} text
 * @returns {Conversation[]}
 */
export function parse(text) {
  const conversations = JSON.parse(text)?.conversations;
  if (!Array.isArray(conversations)) throw new Error("it has no list of conversations");
  conversations.forEach((conversation, i) => {
    if (conversation?.version !== version) {
      throw new Error(`conversations[${i}] has version ${conversation?.version}, and this release reads ${version}`);
    }
    check(conversation, shape, `conversations[${i}]`);
  });
  return conversations;
}

/**
 * @param {unknown} value
 * @param {string | object} wanted
 * @param {string} path
 */
function check(value, wanted, path) {
  /** @param {unknown} thing */
  const kind = (thing) => Array.isArray(thing) ? "list" : thing === null ? "null" : typeof thing;
  if (typeof wanted === "string") {
    if (kind(value) !== wanted) throw new Error(`${path} must be a ${wanted}`);
  } else if (Array.isArray(wanted)) {
    if (!Array.isArray(value)) throw new Error(`${path} must be a list`);
    value.forEach((element, i) => check(element, wanted[0], `${path}[${i}]`));
  } else {
    if (typeof value !== "object" || !value) throw new Error(`${path} must be an object`);
    for (const [key, inner] of Object.entries(wanted)) {
      const name = key.replace("?", "");
      if (name === key || name in value) check(Reflect.get(value, name), inner, `${path}.${name}`);
    }
  }
}

/**
 * Returns what to save of an import. The newer of two copies of a chat keeps its id. The older stays
 * beside it if it has messages that no other chat has.
 * @param {Conversation[]} held
 * @param {Conversation[]} incoming
 */
export function merge(held, incoming) {
  const all = new Map(held.map((conversation) => [conversation.id, conversation]));
  for (const theirs of incoming) {
    const ours = all.get(theirs.id);
    const [older, newer] = ours && ours.updated >= theirs.updated ? [theirs, ours] : [ours, theirs];
    all.set(newer.id, newer);
    if (older && ![...all.values()].some((other) => beginsWith(other, older))) {
      const id = newId();
      all.set(id, { ...older, id, title: `${older.title} (older copy)` });
    }
  }
  return [...all.values()].filter((conversation) => !held.includes(conversation));
}

/**
 * @param {Conversation} whole
 * @param {Conversation} start Its last answer may have been saved half written.
 */
function beginsWith(whole, start) {
  return start.messages.every((message, i) => {
    const other = whole.messages[i];
    if (other?.role !== message.role || !textOf(other).startsWith(textOf(message))) return false;
    return (message.pictures ?? []).every(({ src, partial }, j) => partial || other.pictures?.[j]?.src === src);
  });
}
