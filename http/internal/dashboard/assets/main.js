// Starts the dashboard, and shows the page that the address names.

import { showKeys } from "./access.js";
import { showAliases } from "./aliases.js";
import { fill } from "./api.js";
import { showChat } from "./chat/chat.js";
import { ask } from "./chat/composer.js";
import "./chat/dictation.js";
import "./cluster.js";
import { attempt, byId, copy, handle } from "./dom.js";
import "./downloads.js";
import "./launch.js";
import "./links.js";
import { follow } from "./live.js";
import { resetControls } from "./markup.js";
import { showModels } from "./models.js";
import { readPref, writePref } from "./prefs.js";
import { signOut, storedKey, takeLinkedKey } from "./session.js";
import { showSettings } from "./settings.js";
import { signIn } from "./signin.js";
import { showTraces } from "./traces.js";
import { isFirstRun, showWelcome } from "./welcome.js";

/** @type {Record<string, (argument: string) => unknown>} */
const pages = {
  cluster() {},
  downloads() {},
  links() {},
  access: showKeys,
  aliases: showAliases,
  chat: showChat,
  models: showModels,
  traces: showTraces,
  settings: showSettings,
  integrations: showIntegrations,
  welcome: showWelcome,
};

let current = byId("page-cluster");

function route() {
  const [, asked, argument = ""] = location.hash.split("/");
  const name = Object.hasOwn(pages, asked) ? asked : "cluster";
  if (current.id !== `page-${name}`) byId("main").scrollTop = 0;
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
