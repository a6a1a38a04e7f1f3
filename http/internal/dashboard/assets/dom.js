// DOM helpers for every page.

/**
 * Returns an element that the shell is known to have.
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [type]
 * @returns {T}
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof (type ?? HTMLElement))) throw new Error(`the page has no #${id}`);
  return /** @type {T} */ (element);
}

/**
 * Makes an element. Strings among its children stay text, and false ones are left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {(Node | string | false | undefined)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flatMap((child) => child || []));
  return element;
}

/**
 * @param {string} label
 * @param {() => unknown} act
 * @param {string} [className]
 */
export function button(label, act, className = "quiet") {
  return make("button", { type: "button", className, onclick: () => attempt(act) }, label);
}

/** @typedef {(data: (name: string) => string, source: HTMLElement) => unknown} Action */

/** @type {Record<string, Action>} */
const actions = {};

/**
 * Registers click handlers by data-action. A handler's data(name) reads the nearest data-name attribute.
 * @param {Record<string, Action>} more
 */
export function handle(more) {
  Object.assign(actions, more);
}

/** @type {Element | null} */
let firstClicked = null;

// A double click's second half must not hit a button that its first half has moved under the pointer.
document.addEventListener("click", (event) => {
  const clicked = event.target instanceof Element ? event.target.closest("button") : null;
  if (event.detail < 2) {
    firstClicked = clicked;
  } else if (clicked && clicked !== firstClicked) {
    event.preventDefault();
    event.stopImmediatePropagation();
  }
}, true);

document.addEventListener("click", async ({ target }) => {
  const source = target instanceof Element && target.closest("[data-action]");
  if (!(source instanceof HTMLElement) || source.ariaBusy) return;
  /** @param {string} name */
  const data = (name) => source.closest(`[data-${name}]`)?.getAttribute(`data-${name}`) ?? "";
  source.ariaBusy = "true"; // A double click must not launch twice.
  await attempt(() => actions[data("action")](data, source));
  source.ariaBusy = null;
});

/**
 * Runs something that a user asked for, and shows why it failed.
 * @param {() => unknown} act
 */
export async function attempt(act) {
  try {
    await act();
  } catch (error) {
    if (!isAbort(error)) toast(messageOf(error), "error");
  }
}

/** @param {unknown} error */
export function isAbort(error) {
  return error instanceof DOMException && error.name === "AbortError";
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * @param {string} text
 * @param {"" | "error"} [kind]
 */
export function toast(text, kind = "") {
  const [toasts, item] = [byId("toasts"), make("p", { className: kind }, text)];
  toasts.append(item);
  toasts.togglePopover(false); // Showing it again puts it above any dialog.
  toasts.togglePopover(true);
  setTimeout(() => item.remove(), kind ? 10_000 : 3_000);
}

/**
 * @param {string} question
 * @param {string} verb
 * @returns {Promise<boolean>}
 */
export function confirmed(question, verb) {
  const dialog = byId("confirm", HTMLDialogElement);
  byId("confirm-question").textContent = question;
  byId("confirm-yes").textContent = verb;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.onclose = () => resolve(dialog.returnValue === "yes"));
}

/** @param {string} text */
export async function copy(text) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text);
  } else {
    // A page on the LAN is not a secure context, so it has no clipboard API.
    document.addEventListener("copy", (event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    }, { once: true });
    document.execCommand("copy");
  }
  toast("Copied");
}

/**
 * @param {string} name
 * @param {Blob} content
 */
export function saveFile(name, content) {
  const href = URL.createObjectURL(content);
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * @param {HTMLFormElement} form
 * @returns {[string, string][]}
 */
export function fieldsOf(form) {
  return [...new FormData(form)].map(([name, value]) => [name, String(value)]);
}

/** @param {number} milliseconds */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
