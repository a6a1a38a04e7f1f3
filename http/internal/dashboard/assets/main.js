// Starts the dashboard, and shows the page that the address names.

import { showKeys } from "./access.js";
import { call, fill, json } from "./api.js";
import { ask, showChat } from "./chat/chat.js";
import "./chat/dictation.js";
import { attempt, byId, confirmed, copy, handle } from "./dom.js";
import "./downloads.js";
import "./links.js";
import { follow } from "./live.js";
import { resetControls } from "./markup.js";
import { showModels } from "./models.js";
import { readPref, writePref } from "./prefs.js";
import { signOut, storedKey, takeLinkedKey } from "./session.js";
import { showSettings } from "./settings.js";
import { signIn } from "./signin.js";
import { showTraces } from "./traces.js";

/** @type {Record<string, (argument: string) => unknown>} */
const pages = {
  cluster() {},
  downloads() {},
  links() {},
  access: showKeys,
  chat: showChat,
  models: showModels,
  traces: showTraces,
  settings: showSettings,
  integrations: showIntegrations,
  welcome: () => fill(byId("welcome-picks"), "/ui/picks"),
};

let current = byId("page-cluster");

function route() {
  const [, asked, argument = ""] = location.hash.split("/");
  const name = Object.hasOwn(pages, asked) ? asked : "cluster";
  current.hidden = true;
  current = byId(`page-${name}`);
  current.hidden = false;
  document.title = `${current.querySelector("h1")?.textContent} · exo`;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#/${name}` ? "page" : null;
  }
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  current.querySelectorAll("[data-live]").forEach(resetControls);
  follow(current);
  return attempt(() => pages[name](decodeURIComponent(argument)));
}

/** @param {string} model */
function showIntegrations(model) {
  return fill(byId("integrations"), "/ui/integrations", [["origin", location.origin], ["model", model]]);
}

byId("integrations").addEventListener(
  "change",
  () => attempt(() => showIntegrations(byId("integration-model", HTMLSelectElement).value)),
);

async function isFirstRun() {
  const [{ completed }, { instances }] = await Promise.all([json("/onboarding"), json("/v1/cluster")]);
  return !completed && instances.length === 0;
}

const root = document.documentElement;
root.dataset.theme = readPref("theme", "");

handle({
  "theme"() {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const wanted = (root.dataset.theme || system) === "dark" ? "light" : "dark";
    writePref("theme", root.dataset.theme = wanted === system ? "" : wanted);
  },
  "skip": () => byId("main").focus(),
  "close": (_, source) => source.closest("dialog")?.close(),
  "sign-out": signOut,
  "copy-code": (_, source) => copy(source.closest("figure")?.querySelector("code")?.textContent ?? ""),
  "full-screen": () => document.fullscreenElement ? document.exitFullscreen() : byId("stage").requestFullscreen(),
  async "skip-welcome"() {
    await call("/onboarding", { method: "POST" });
    location.hash = "/cluster";
  },
  async "cancel-request"(data) {
    await call(`/v1/cancel/${encodeURIComponent(data("request"))}`, { method: "POST" });
  },
  async "unload"(data) {
    const path = `/instance/${encodeURIComponent(data("instance"))}`;
    if (await confirmed(`Stop ${data("model")}? Its answers end, and its files stay.`, "Stop")) {
      await call(path, { method: "DELETE" });
    }
  },
});

takeLinkedKey();
await signIn();
byId("sign-out").hidden = !storedKey();
const query = new URLSearchParams(location.search);
if (query.has("q")) history.replaceState(null, "", "/#/chat");
else if (query.has("reset-onboarding") || (!location.hash && await isFirstRun().catch(() => false))) {
  history.replaceState(null, "", "/#/welcome");
}
addEventListener("hashchange", () => takeLinkedKey() ? location.reload() : route());
document.addEventListener("visibilitychange", () => follow(current));
await route();
if (query.has("q")) ask(query.get("q") ?? "");
