// Small choices that this browser remembers. Losing one does no harm.

/**
 * @template T
 * @param {string} name
 * @param {T} otherwise
 * @returns {T}
 */
export function recall(name, otherwise) {
  try {
    const value = JSON.parse(localStorage.getItem(`exo.v1.${name}`) ?? "");
    return value?.constructor === Object(otherwise).constructor ? value : otherwise;
  } catch {
    return otherwise;
  }
}

/**
 * @param {string} name
 * @param {unknown} value
 */
export function remember(name, value) {
  try {
    localStorage.setItem(`exo.v1.${name}`, JSON.stringify(value));
  } catch {
    // The storage is full or forbidden.
  }
}

/**
 * @param {string} name
 * @returns {string[]}
 */
export function recallList(name) {
  return recall(name, []);
}

/** @param {string} model */
export function rememberUse(model) {
  remember("recent", [model, ...recallList("recent").filter((other) => other !== model)].slice(0, 20));
}
