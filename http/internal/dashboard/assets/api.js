// Calls to the node that served the page.

import { make } from "./dom.js";
import { patch, resetControls } from "./markup.js";
import { forgetKey, storedKey } from "./session.js";
import { inUserTerms } from "./terms.js";

/** An HTTP error, with the node's message. */
export class StatusError extends Error {
  /**
   * @param {string} message
   * @param {number} status
   * @param {string} [code]
   */
  constructor(message, status, code) {
    super(inUserTerms(message));
    this.status = status;
    this.code = code;
  }
}

/** @typedef {{method?: string, body?: unknown, signal?: AbortSignal, keepalive?: boolean}} Call */

/**
 * Throws a StatusError unless the node answers with success.
 * @param {string} path
 * @param {Call} [options]
 */
export async function call(path, options) {
  const key = storedKey();
  try {
    return await send(path, key, options);
  } catch (error) {
    // Another tab may have stored a new key meanwhile.
    if (error instanceof StatusError && error.status === 401 && key === storedKey()) {
      forgetKey(key ? "This browser's API key was revoked or replaced. Your chats and drafts are kept." : "");
    }
    throw error;
  }
}

/**
 * @param {string} path
 * @param {string | null} key
 * @param {Call} [options]
 * @param {(url: string, init: RequestInit) => Promise<Response>} [fetcher]
 */
export async function send(path, key, { method, body, signal, keepalive = false } = {}, fetcher = fetch) {
  const reply = await fetcher(path, {
    method: method ?? (body ? "POST" : "GET"),
    headers: key ? { "x-api-key": key } : {},
    body: body instanceof Blob || body instanceof FormData ? body : body ? JSON.stringify(body) : null,
    signal,
    keepalive,
  }).catch(explainLoss("This node does not answer."));
  if (reply.ok) return reply;
  if (reply.status === 401) throw new StatusError("That is not an API key of this cluster.", 401);
  const { error, detail } = await reply.json().catch(() => ({}));
  const message = error?.message ?? error ?? detail?.[0]?.msg ?? detail ?? reply.statusText;
  throw new StatusError(String(message), reply.status, error?.code);
}

/**
 * Browsers report a lost connection as a TypeError, each in its own jargon.
 * @param {string} message
 * @returns {(error: unknown) => never}
 */
function explainLoss(message) {
  return (error) => {
    throw error instanceof TypeError ? new Error(message) : error;
  };
}

/**
 * @param {string} path
 * @param {Call} [options]
 */
export async function json(path, options) {
  return await (await call(path, options)).json();
}

/** @type {WeakMap<Element, AbortController>} */
const loading = new WeakMap();

/**
 * Fills an element with a fragment. A later call for the same element cancels this one.
 * @param {Element} target
 * @param {string} path
 * @param {[string, string][]} [query]
 */
export async function fill(target, path, query = []) {
  const control = new AbortController();
  empty(target, { keepContent: true });
  loading.set(target, control);
  try {
    const reply = await call(`${path}?${new URLSearchParams(query)}`, { signal: control.signal });
    patch(target, await reply.text());
    resetControls(target);
  } catch (error) {
    showIfForbidden(target, error);
  } finally {
    if (loading.get(target) === control) loading.delete(target);
  }
}

/**
 * Says in an element that this key's role may not see it. Any other error is thrown again.
 * @param {Element} target
 * @param {unknown} error
 */
export function showIfForbidden(target, error) {
  if (!(error instanceof StatusError && error.status === 403)) throw error;
  target.replaceChildren(make(target.matches("ul") ? "li" : "p", { className: "empty forbidden" }, error.message));
}

/** @param {Element} target */
export function isFilling(target) {
  return loading.has(target);
}

/** @param {Element} target */
export function empty(target, { keepContent = false } = {}) {
  loading.get(target)?.abort();
  if (!keepContent) target.replaceChildren();
}

/**
 * Yields the lines of a stream of server-sent events. EventSource can neither POST nor send a key.
 * @param {Response} reply
 */
export async function* linesOf(reply) {
  const reader = /** @type {ReadableStream} */ (reply.body).pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  const read = () => reader.read().catch(explainLoss("The connection to this node was lost."));
  for (let piece = await read(); !piece.done; piece = await read()) {
    const lines = (unfinished + piece.value).split("\n");
    unfinished = lines.pop() ?? "";
    yield* lines;
  }
}

/**
 * Escapes a model's id for a path, where its slash is allowed.
 * @param {string} model
 */
export function inPath(model) {
  return model.split("/").map(encodeURIComponent).join("/");
}
