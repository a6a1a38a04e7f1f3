// Calls that go to another node of the cluster once this page's own is lost.

import { call, json, send, StatusError } from "./api.js";
import { startWorker } from "./markup.js";
import { storedKey } from "./session.js";

/** @type {string[]} The page's own node is "". */
let origins = [""];
let current = "";

/** @type {{script: string, worker: Worker} | undefined} */
let fetcher;

/** Learns of the other nodes while this one still answers. */
export async function prepareFailover() {
  const { origins: others, worker: script } = await json("/ui/failover");
  [origins, current] = [["", ...others], ""];
  if (others.length === 0 || script === fetcher?.script) return;
  fetcher?.worker.terminate();
  fetcher = { script, worker: startWorker(script) };
}

/**
 * Calls the node that last answered. If it does not, or fails by its own fault, the next call tries another.
 * @param {string} path
 * @param {import("./api.js").Call} [options]
 */
export async function callAnyNode(path, options) {
  const origin = current;
  try {
    return await (origin ? send(origin + path, storedKey(), options, fetchInWorker) : call(path, options));
  } catch (error) {
    const status = error instanceof StatusError ? error.status : 0;
    const notAdmitted = Boolean(origin) && [401, 403].includes(status);
    if (origin === current && (notAdmitted || status === 0 || status >= 500)) {
      current = origins[(origins.indexOf(origin) + 1) % origins.length];
    }
    throw notAdmitted ? new Error("The other nodes need an API key.") : error;
  }
}

/**
 * @param {string} url
 * @param {RequestInit} init
 * @returns {Promise<Response>}
 */
function fetchInWorker(url, { signal, ...init }) {
  signal?.throwIfAborted();
  const { port1: port, port2 } = new MessageChannel();
  fetcher?.worker.postMessage({ url, init }, [port2]);
  return new Promise((resolve, reject) => {
    const body = new ReadableStream({
      start(pieces) {
        /** @param {unknown} [error] */
        const end = (error) => {
          port.postMessage("abort");
          port.close();
          if (!error) return pieces.close();
          reject(error);
          pieces.error(error);
        };
        signal?.addEventListener("abort", () => end(signal.reason));
        port.onmessage = ({ data }) => {
          if (typeof data === "number") resolve(new Response(body, { status: data }));
          else if (typeof data === "boolean") end(data ? undefined : new TypeError("The connection failed."));
          else pieces.enqueue(data);
        };
      },
    });
  });
}
