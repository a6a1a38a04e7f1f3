// The dialog that asks for an API key.

import { send } from "./api.js";
import { byId, fieldsOf, messageOf, toast } from "./dom.js";
import { storedKey, storeKey, takeReason } from "./session.js";

/** Returns once the page has whatever key it needs. */
export async function signIn() {
  const reason = takeReason();
  if (!("keyed" in document.documentElement.dataset) || storedKey()) {
    if (reason) toast(reason);
    return;
  }
  const [dialog, form] = [byId("sign-in", HTMLDialogElement), byId("sign-in-form", HTMLFormElement)];
  byId("sign-in-problem").textContent = reason;
  dialog.oncancel = (event) => event.preventDefault();
  dialog.showModal();
  await new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      const { key, remember } = Object.fromEntries(fieldsOf(form));
      // Keys are printable ASCII, and fetch rejects some other characters in a header.
      tryKey(key.replace(/[^!-~]/g, ""), Boolean(remember))
        .then(resolve, (error) => byId("sign-in-problem").textContent = messageOf(error));
    };
  });
  form.reset();
  dialog.close();
}

/**
 * @param {string} key
 * @param {boolean} remember
 */
async function tryKey(key, remember) {
  // These are told by their form, so that the cluster's secret is never sent.
  if (key.startsWith("exo-cluster-")) {
    throw new Error('That is the cluster key, which is for nodes. "exo key show --api" prints its API key.');
  }
  if (/^\d{3}-?\d{3}-?\d{3}$/.test(key)) throw new Error('That is an invitation, which is for "exo join".');
  await send("/node_id", key || "?");
  storeKey(key, remember);
}
