// Markdown that the node renders. Requests are throttled, since the node is also generating.

import { make, sleep } from "../dom.js";
import { callAnyNode } from "../failover.js";
import { cluster } from "../live.js";
import { patch } from "../markup.js";

export class Formatted {
  element = make("div", { className: "prose" });
  #wanted = "";
  #shown = "";
  /** The text that the node last rendered. */
  #rendered = "";
  #rest = make("p", { className: "plain" });
  #busy = false;

  /** @param {string} text */
  async show(text) {
    this.#wanted = text;
    if (this.#busy) return;
    for (this.#busy = true; this.#shown !== this.#wanted;) {
      const began = performance.now();
      this.#shown = this.#wanted;
      await this.#render(this.#shown);
      await sleep(Math.min(Math.max(80, 6 * (performance.now() - began)), 1_000));
    }
    this.#busy = false;
  }

  /** @param {string} text */
  async #render(text) {
    try {
      const markup = await (await callAnyNode("/ui/markdown", { body: { text } })).text();
      this.#rest.remove();
      patch(this.element, markup);
      this.#rendered = text;
    } catch {
      // What was formatted stays so, and the rest is plain until the node is back.
      if (!text.startsWith(this.#rendered)) {
        this.#rendered = "";
        this.element.replaceChildren();
      }
      this.#rest.textContent = text.slice(this.#rendered.length);
      this.element.append(this.#rest);
      cluster.addEventListener("frame", this.#retry, { once: true });
    }
  }

  #retry = () => {
    this.#shown = this.#rendered;
    this.show(this.#wanted);
  };
}
