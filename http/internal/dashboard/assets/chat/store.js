// Conversations stay in this browser: no node ever writes a prompt to its disk.

/** @import { Conversation } from "./conversation.js" */

/** @type {Promise<IDBDatabase> | undefined} */
let database;

/** Tells the browser's other tabs the ids that have changed, so that none saves an old copy over them. */
export const otherTabs = new BroadcastChannel("exo.chats");

/**
 * @template T
 * @param {IDBTransactionMode} mode
 * @param {(store: IDBObjectStore) => T} use
 * @returns {Promise<T>}
 */
async function transact(mode, use) {
  database ??= new Promise((resolve, reject) => {
    const opening = indexedDB.open("exo", 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore("conversations", { keyPath: "id" });
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(new Error(`This browser cannot keep chats: ${opening.error?.message}`));
  });
  const transaction = (await database).transaction("conversations", mode);
  const result = use(transaction.objectStore("conversations"));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(result);
    transaction.onabort = () => reject(new Error(`The chat was not saved: ${transaction.error?.message}`));
  });
}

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
