// The chat's panels, and keeping the end of an answer in view.

import { byId, handle } from "../dom.js";

const scroller = byId("scroller");
const narrow = matchMedia("(max-width: 860px)");

let atEnd = true;
let lastTop = 0;

export function jumpToEnd() {
  atEnd = true;
  scroller.scrollTop = scroller.scrollHeight;
}

// Only scrolling up stops the auto-scroll. A gap alone does not, since new text can open one before the event fires.
scroller.addEventListener("scroll", () => {
  const { scrollTop, scrollHeight, clientHeight } = scroller;
  atEnd = scrollHeight - scrollTop - clientHeight < 40 || (atEnd && scrollTop >= lastTop);
  lastTop = scrollTop;
  byId("jump").hidden = atEnd;
});
new ResizeObserver(() => atEnd && jumpToEnd()).observe(byId("messages"));

/**
 * @param {string} id
 * @param {boolean} open
 */
function setPanel(id, open) {
  byId(id).hidden = !open;
  document.querySelector(`[aria-controls=${id}]`)?.setAttribute("aria-expanded", String(open));
}

/** On a phone, a panel covers the chat. */
export function closeDrawers() {
  if (narrow.matches) ["history", "controls"].forEach((id) => setPanel(id, false));
}

// A link to the chat that is open changes no address, and a tap beside a drawer means to leave it.
byId("page-chat").addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.closest("#conversations a, #scroller, #prompt")) closeDrawers();
});

narrow.addEventListener("change", () => setPanel("history", !narrow.matches));
setPanel("history", !narrow.matches);
setPanel("controls", false);

handle({
  "jump": jumpToEnd,
  "toggle-panel"(_, source) {
    const id = source.getAttribute("aria-controls") ?? "";
    const open = Boolean(byId(id).hidden);
    closeDrawers();
    setPanel(id, open);
  },
});
