// Shows markup that the node has rendered. No other module may turn a string into elements.

/** @type {{createHTML(markup: string): string, createScriptURL(url: string): string} | undefined} */
const fromOurServer = Reflect.get(globalThis, "trustedTypes")?.createPolicy("exo", {
  createHTML: String,
  createScriptURL: String,
});

// The user and the running action set these, and the node knows neither.
const ownAttributes = ["open", "aria-busy"];

/** @param {string} script A URL that the node has given. */
export function startWorker(script) {
  return new Worker(fromOurServer?.createScriptURL(script) ?? script);
}

/**
 * Updates an element to match markup. It changes only what differs, so focus, selection and animations survive.
 * An element with an id stays the same element. A form keeps its unsaved choices until the node's own change.
 * @param {Element} target
 * @param {string} markup
 */
export function patch(target, markup) {
  const template = document.createElement("template");
  template.innerHTML = fromOurServer?.createHTML(markup) ?? markup;
  patchChildren(target, template.content);
}

/**
 * Drops what the user has chosen in an element's controls, so that they show what the node rendered.
 * @param {Element} target
 */
export function resetControls(target) {
  for (const input of target.querySelectorAll("input")) {
    if (input.type === "checkbox" || input.type === "radio") input.checked = input.defaultChecked;
    else input.value = input.defaultValue;
  }
  for (const area of target.querySelectorAll("textarea")) area.value = area.defaultValue;
  for (const select of target.querySelectorAll("select")) {
    select.selectedIndex = Math.max([...select.options].findIndex((option) => option.defaultSelected), 0);
  }
}

/**
 * Gives a parent these children. Unlike replaceChildren, it leaves alone those that keep their order, so they keep
 * the focus.
 * @param {Node} parent
 * @param {Node[]} children
 */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const old of [...parent.childNodes]) if (!wanted.has(old)) old.remove();
  /** @type {Node | null} */
  let next = parent.firstChild;
  for (const child of children) {
    // Text that is in the way is moved, and not the element behind it.
    while (child instanceof Element && child.parentNode === parent && next instanceof Text) next = next.nextSibling;
    if (child === next) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * @param {Node} parent
 * @param {Node} model
 */
function patchChildren(parent, model) {
  const present = Map.groupBy([...parent.childNodes], keyOf);
  const children = [...model.childNodes].map((node) => {
    const old = present.get(keyOf(node))?.shift();
    if (old instanceof Element && node instanceof Element) patchElement(old, node);
    else if (old && old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
    return old ?? node;
  });
  arrange(parent, children);
}

/** @param {Node} node */
function keyOf(node) {
  return node instanceof Element ? `${node.nodeName}#${node.getAttribute("id")}` : node.nodeName;
}

/**
 * @param {Element} element
 * @param {Element} model
 */
function patchElement(element, model) {
  if (element.isEqualNode(model)) return;
  const outdated = element instanceof HTMLFormElement && renderedChoices(element) !== renderedChoices(model);
  for (const name of new Set([...element.getAttributeNames(), ...model.getAttributeNames()])) {
    const value = model.getAttribute(name);
    if (ownAttributes.includes(name) || value === element.getAttribute(name)) continue;
    if (value === null) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
  patchChildren(element, model);
  if (outdated) resetControls(element);
}

/** @param {Element} form */
function renderedChoices(form) {
  const choices = form.querySelectorAll("[checked], [selected], textarea, input:not([type=radio], [type=checkbox])");
  return [...choices].map((control) => control.outerHTML).join();
}
