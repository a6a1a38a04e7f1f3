// IndexedDB, as promises.

/**
 * Returns a function that runs a transaction on a database's one store, and settles once that is saved.
 * @param {string} name
 * @param {string} storeName
 * @param {IDBObjectStoreParameters} [keys]
 */
export function database(name, storeName, keys) {
  /** @type {Promise<IDBDatabase> | undefined} */
  let opened;
  /**
   * @template T
   * @param {IDBTransactionMode} mode
   * @param {(store: IDBObjectStore) => T} use
   * @returns {Promise<T>}
   */
  return async function transact(mode, use) {
    opened ??= new Promise((resolve, reject) => {
      const opening = indexedDB.open(name, 1);
      opening.onupgradeneeded = () => opening.result.createObjectStore(storeName, keys);
      opening.onsuccess = () => resolve(opening.result);
      opening.onerror = () => reject(new Error(`This browser cannot keep chats: ${opening.error?.message}`));
    });
    const transaction = (await opened).transaction(storeName, mode);
    const result = use(transaction.objectStore(storeName));
    // Left to commit by itself, a write would be dropped by a reload that comes first. A read must be left so, or
    // Chromium completes it before a large value has arrived.
    if (mode === "readwrite") transaction.commit();
    return new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(result);
      transaction.onabort = () => reject(new Error(`The chat was not saved: ${transaction.error?.message}`));
    });
  };
}
