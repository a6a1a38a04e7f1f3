// Draws a message's pictures, and the lightbox.

/** @import { Picture } from "./conversation.js" */

import { button, byId, make, saveFile } from "../dom.js";

const lightbox = byId("lightbox", HTMLDialogElement);

/** @param {Picture} picture */
export function fileOf({ src }) {
  const [, format, base64] = /^data:image\/(png|jpeg|webp|gif);base64,(.*)$/s.exec(src) ?? [];
  if (!format) throw new Error("This is not an image.");
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new File([bytes], `image.${format}`, { type: `image/${format}` });
}

/** @param {Picture} picture */
function download(picture) {
  const file = fileOf(picture);
  saveFile(file.name, file);
}

/** @param {Picture} picture */
function enlarge(picture) {
  lightbox.replaceChildren(
    make("img", { src: picture.src, alt: "The image, enlarged" }),
    make("footer", {}, button("Download", () => download(picture)), button("Close", () => lightbox.close())),
  );
  lightbox.showModal();
}

lightbox.addEventListener("click", ({ target }) => target === lightbox && lightbox.close());

export class PicturesView {
  element = make("div", { className: "pictures" });
  #edit;
  /** @type {Picture[]} */
  #shown = [];

  /** @param {(picture: Picture) => unknown} edit */
  constructor(edit) {
    this.#edit = edit;
  }

  /** @param {Picture[]} pictures */
  show(pictures) {
    this.element.hidden = pictures.length === 0;
    pictures.forEach((picture, i) => {
      if (picture === this.#shown[i]) return;
      const [figure, former] = [this.#figure(picture), this.element.children[i]];
      if (former) former.replaceWith(figure);
      else this.element.append(figure);
    });
    this.#shown = [...pictures];
  }

  /** @param {Picture} picture */
  #figure(picture) {
    const frame = button("", () => enlarge(picture), "frame");
    frame.append(
      make("img", { src: picture.src, alt: picture.partial ? "A preview. Enlarge it" : "An image. Enlarge it" }),
    );
    const caption = picture.partial
      ? [make("span", { className: "muted" }, "Preview")]
      : [button("Download", () => download(picture)), button("Edit this", () => this.#edit(picture))];
    return make("figure", { className: picture.partial ? "partial" : "" }, frame, make("figcaption", {}, ...caption));
  }
}
