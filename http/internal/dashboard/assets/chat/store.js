// Conversations stay in this browser: no node ever writes a prompt to its disk.

/** @import { Conversation } from "./conversation.js" */

import { database } from "./database.js";

const transact = database("exo", "conversations", { keyPath: "id" });

/** Tells the browser's other tabs the ids that have changed, so that none saves an old copy over them. */
export const otherTabs = new BroadcastChannel("exo.chats");

/** @returns {Promise<Conversation[]>} The latest first. */
export async function all() {
  const { result } = await transact("readonly", (store) => store.getAll());
  return result.sort((a, b) => b.updated - a.updated);
}

/**
 * @param {string} id
 * @returns {Promise<Conversation | undefined>}
 */
export async function load(id) {
  return (await transact("readonly", (store) => store.get(id))).result;
}

/** @param {Conversation[]} conversations */
export async function save(...conversations) {
  await saveQuietly(...conversations);
  otherTabs.postMessage(conversations.map(({ id }) => id));
}

/** @param {Conversation[]} conversations */
export function saveQuietly(...conversations) {
  return transact("readwrite", (store) => conversations.forEach((conversation) => store.put(conversation)));
}

/** @param {string[]} ids */
export async function remove(...ids) {
  await transact("readwrite", (store) => ids.forEach((id) => store.delete(id)));
  otherTabs.postMessage(ids);
}
