// The page that a new cluster opens with, until it is skipped or a model is loaded.

import { call, fill, json } from "./api.js";
import { byId, handle } from "./dom.js";
import { cluster, instances } from "./live.js";

export async function isFirstRun() {
  const [{ completed }, { instances }] = await Promise.all([json("/onboarding"), json("/v1/cluster")]);
  return !completed && instances.length === 0;
}

export function showWelcome() {
  cluster.addEventListener("change", finishOnceLoaded);
  return fill(byId("welcome-picks"), "/ui/picks");
}

function finishOnceLoaded() {
  if (instances.length > 0) finish();
}

function finish() {
  cluster.removeEventListener("change", finishOnceLoaded);
  return call("/onboarding", { method: "POST" }).catch(() => {}); // A key that may only chat is refused.
}

handle({
  async "skip-welcome"() {
    await finish();
    location.hash = "/cluster";
  },
});
