// The API key that this browser holds. It is never a cookie, which a browser would also send for other sites' pages.

const [keyName, reasonName] = ["exo.key", "exo.signed-out"];
const otherTabs = new BroadcastChannel("exo.sign-out");
otherTabs.onmessage = () => forgetKey("You signed out in another tab.");

export function storedKey() {
  return sessionStorage.getItem(keyName) ?? localStorage.getItem(keyName);
}

/**
 * @param {string} key
 * @param {boolean} remember Keeps it beyond this tab.
 */
export function storeKey(key, remember) {
  sessionStorage.removeItem(keyName);
  (remember ? localStorage : sessionStorage).setItem(keyName, key);
}

/** Stores the key from a QR code's link, removes it from the address, and says whether there was one. */
export function takeLinkedKey() {
  const key = location.hash.match(/^#key=([!-~]+)$/)?.[1];
  if (key) {
    storeKey(key, true);
    history.replaceState(null, "", `/#/${new URLSearchParams(location.search).get("page") ?? "chat"}`);
  }
  return Boolean(key);
}

/**
 * Drops the key and reloads, so that nothing it showed stays on the screen.
 * @param {string} reason What takeReason gives after the reload.
 */
export function forgetKey(reason) {
  sessionStorage.removeItem(keyName);
  localStorage.removeItem(keyName);
  if (reason) sessionStorage.setItem(reasonName, reason);
  location.reload();
}

/** Returns why this tab was signed out, once. */
export function takeReason() {
  const reason = sessionStorage.getItem(reasonName) ?? "";
  sessionStorage.removeItem(reasonName);
  return reason;
}

export function signOut() {
  otherTabs.postMessage(null);
  forgetKey("");
}
