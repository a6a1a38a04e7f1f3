// Small choices that this browser remembers. Losing one does no harm.

/**
 * @template T
 * @param {string} name
 * @param {T} otherwise
 * @returns {T}
 */
export function readPref(name, otherwise) {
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
export function writePref(name, value) {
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
export function readPrefList(name) {
  return readPref(name, []);
}

/** @param {string} model */
export function rememberUse(model) {
  writePref("recent", [model, ...readPrefList("recent").filter((other) => other !== model)].slice(0, 20));
}
