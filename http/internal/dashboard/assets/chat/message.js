// Renders one message.

/** @import { Message, ChatImage, Token } from "./conversation.js" */

import { attempt, button, copy, make } from "../dom.js";
import { fileChip } from "./attachments.js";
import { confidenceView } from "./confidence.js";
import { Formatted } from "./formatted.js";
import { ImagesView } from "./images.js";

/**
 * @typedef {object} Edits
 * @property {(message: Message, changes: Pick<Message, "content" | "attachments" | "pictures">) => unknown} rewrite
 * @property {(message: Message, kept: Token[]) => unknown} regenerate
 * @property {(message: Message) => unknown} resume
 * @property {(message: Message) => unknown} remove
 * @property {(image: ChatImage) => unknown} editImage
 * @property {() => unknown} typed An edit's text has changed, or the edit was cancelled.
 */

export class MessageView {
  #message;
  #edits;
  #answer = new Formatted();
  #thoughts = new Formatted();
  #reasoning = make("details", { className: "reasoning" }, make("summary"), this.#thoughts.element);
  #body = make("div", { className: "body" });
  #images = new ImagesView((image) => this.#edits.editImage(image));
  #prefill = make("progress", { ariaLabel: "Reading the prompt" });
  #error = make("p", { className: "problem", role: "alert" });
  #remark = make("span", { className: "muted" });
  #confidence = button("Confidence", () => this.#toggleConfidence());

  /**
   * @param {Message} message
   * @param {Edits} edits
   */
  constructor(message, edits) {
    this.#message = message;
    this.#edits = edits;
    const fromModel = message.role === "assistant";
    const isImage = fromModel && Boolean(message.pictures);
    const footer = make(
      "footer",
      {},
      !isImage && button("Copy", () => copy(message.content)),
      !isImage && button("Edit", () => this.edit(this.editing ?? message.content)),
      fromModel && button("Regenerate", () => edits.regenerate(message, [])),
      fromModel && !isImage && button("Continue", () => edits.resume(message)),
      fromModel && this.#confidence,
      button("Delete", () => edits.remove(message), "quiet danger"),
      this.#remark,
    );
    const files = (message.attachments ?? []).map(({ name, text }) =>
      make("details", {}, make("summary", {}, name), make("pre", {}, text))
    );
    this.element = make(
      "li",
      { className: message.role, tabIndex: -1 },
      ...files,
      this.#images.element,
      this.#reasoning,
      this.#body,
      this.#prefill,
      this.#error,
      footer,
    );
    this.#showText();
    this.update(false);
  }

  /**
   * @param {boolean} streaming
   * @param {number} [prefill] The prefill's progress, from 0 to 1.
   */
  update(streaming, prefill) {
    const { role, content, reasoning = "", tokens, pictures, remark = "", error = "" } = this.#message;
    this.element.ariaBusy = String(streaming);
    this.#reasoning.hidden = !reasoning;
    this.#reasoning.children[0].textContent = streaming && !content ? "Thinking…" : "Reasoning";
    this.#thoughts.show(reasoning);
    if (role === "assistant") this.#answer.show(content);
    this.#prefill.hidden = !streaming || (prefill === undefined && Boolean(content || reasoning));
    if (prefill !== undefined) this.#prefill.value = prefill;
    this.#images.show(pictures ?? []);
    if (pictures) this.#prefill.ariaLabel = "Generating";
    this.#remark.textContent = prefill === undefined || pictures
      ? remark
      : `Reading the prompt, ${Math.round(100 * prefill)}%`;
    this.#error.textContent = error;
    this.#confidence.hidden = !tokens?.length;
  }

  /** The text of an edit that is under way. */
  get editing() {
    return this.#body.querySelector("textarea")?.value;
  }

  #cancelEdit() {
    this.#showText();
    this.element.focus();
    attempt(this.#edits.typed);
  }

  #showText() {
    this.#confidence.ariaPressed = "false";
    const { role, content } = this.#message;
    this.#body.replaceChildren(
      role === "assistant" ? this.#answer.element : make("p", { className: "plain" }, content),
    );
  }

  #toggleConfidence() {
    if (this.editing !== undefined) return;
    if (this.#confidence.ariaPressed === "true") return this.#showText();
    this.#confidence.ariaPressed = "true";
    this.#body.replaceChildren(confidenceView(this.#message, (kept) => this.#edits.regenerate(this.#message, kept)));
  }

  /** @param {string} text */
  edit(text) {
    const field = make("textarea", { value: text, ariaLabel: "Edited message" });
    const submit = make("button", { className: "primary" }, this.#message.role === "user" ? "Send again" : "Save");
    const { attachments = [], pictures = [] } = this.#message;
    const kept = new Set([...pictures, ...attachments]);
    const chips = [...kept].map((file, i) => {
      const chip = fileChip("name" in file ? file.name : `Image ${i + 1}`, () => {
        kept.delete(file);
        chip.remove();
        field.focus();
      });
      return chip;
    });
    const form = make(
      "form",
      { className: "editing" },
      chips.length > 0 && make("div", { className: "chips" }, ...chips),
      field,
      make("footer", {}, button("Cancel", () => this.#cancelEdit()), submit),
    );
    form.onsubmit = (event) => {
      event.preventDefault();
      const files = {
        attachments: attachments.filter((file) => kept.has(file)),
        pictures: pictures.filter((file) => kept.has(file)),
      };
      attempt(() => this.#edits.rewrite(this.#message, { content: field.value, ...files }));
    };
    field.addEventListener("keydown", ({ key }) => key === "Escape" && this.#cancelEdit());
    field.addEventListener("input", () => attempt(this.#edits.typed));
    this.#body.replaceChildren(form);
    field.focus();
  }
}
