// Invites, joins and removes computers, and makes and revokes API keys.

import { call, fill, json, StatusError } from "./api.js";
import { button, byId, confirmed, copy, fieldsOf, handle, make, toast } from "./dom.js";
import { cluster, refreshWhileShown } from "./live.js";

const dialog = byId("secret", HTMLDialogElement);
dialog.onclose = () => byId("secret-body").replaceChildren();

export function showKeys() {
  return fill(byId("keys"), "/ui/keys");
}

refreshWhileShown(byId("keys"), showKeys, 3_000);

/**
 * @param {string} title
 * @param {(Node | string)[]} content
 */
function reveal(title, ...content) {
  byId("secret-title").textContent = title;
  byId("secret-body").replaceChildren(...content);
  dialog.showModal();
}

/** @param {string} text */
function copyable(text) {
  return make("p", { className: "secret" }, make("code", {}, text), button("Copy", () => copy(text)));
}

/** @param {{name: string, role?: string, max_concurrent?: number}} body */
async function createKey(body) {
  const { name, key, sign_in_url } = await json("/v1/keys", { body });
  const content = [make("p", {}, "It is shown only this once."), copyable(key)];
  if (sign_in_url) {
    const image = await call("/ui/qr", { body: { text: sign_in_url } }).then((reply) => reply.blob());
    const src = URL.createObjectURL(image);
    content.push(
      make("img", { src, alt: "A QR code that signs in", className: "qr", onload: () => URL.revokeObjectURL(src) }),
      make("p", { className: "muted" }, `A phone that scans this is signed in at ${new URL(sign_in_url).origin}.`),
    );
  } else {
    content.push(
      make("p", { className: "muted" }, "There is no QR code, since only this computer can reach the node."),
    );
  }
  reveal(`The key ${name}`, ...content);
  await showKeys();
}

/** Closes the invitation's dialog when another node joins. */
function awaitNewMember() {
  const members = () => document.querySelectorAll("[data-live=members] > [data-node]").length;
  const [before, over] = [members(), new AbortController()];
  dialog.addEventListener("close", () => over.abort(), { once: true });
  cluster.addEventListener("frame", () => {
    if (members() <= before) return;
    dialog.close();
    toast("It has joined");
  }, { signal: over.signal });
}

// Enter clicks a form's button, whose action does the work.
for (const form of byId("page-access").querySelectorAll("form")) form.onsubmit = (event) => event.preventDefault();

handle({
  async "invite"() {
    const { code, expires_in_seconds } = await json("/v1/invitations", { method: "POST" });
    reveal(
      "Invite a computer",
      make("p", {}, "Run this on the other computer, or type the code into its dashboard."),
      copyable(`exo join ${code}`),
      make("p", { className: "muted" }, `The code works once, for ${expires_in_seconds / 60} minutes.`),
    );
    awaitNewMember();
  },
  async "join"() {
    const form = byId("join-form", HTMLFormElement);
    if (!form.checkValidity()) return;
    const { code, peer } = Object.fromEntries(fieldsOf(form));
    /** @param {boolean} merge */
    const join = async (merge) => {
      const { inviter } = await json("/v1/join", { body: { code, peers: peer.trim() ? [peer.trim()] : [], merge } });
      form.reset();
      toast(`Joined the cluster of ${inviter.name}`);
    };
    await join(false).catch(async (error) => {
      if (!(error instanceof StatusError && error.status === 409)) throw error;
      if (await confirmed(`Merge the clusters? Note that ${error.message}.`, "Merge")) await join(true);
    });
  },
  async "remove-member"(data) {
    const [path, name] = [`/v1/members/${encodeURIComponent(data("node"))}`, data("name")];
    const caveat = data("keyed") ? " It has the cluster key, so replace that too." : "";
    if (await confirmed(`Shut ${name} out for good?${caveat}`, "Remove")) await call(path, { method: "DELETE" });
  },
  async "create-key"() {
    const form = byId("key-form", HTMLFormElement);
    if (!form.checkValidity()) return;
    const { name, role, limit } = Object.fromEntries(fieldsOf(form));
    await createKey({ name: name.trim(), role, max_concurrent: Number(limit) });
    form.reset();
  },
  async "sign-in-phone"() {
    const taken = (await json("/v1/keys")).map((/** @type {{name: string}} */ key) => key.name.toLowerCase());
    let name = "phone";
    for (let n = 2; taken.includes(name); n++) name = `phone-${n}`;
    await createKey({ name });
  },
  async "revoke-key"(data) {
    const name = data("name");
    if (!await confirmed(`Revoke the key ${name}? Its requests end at once.`, "Revoke")) return;
    await call(`/v1/keys/${encodeURIComponent(name)}`, { method: "DELETE" });
    await showKeys();
  },
});
