// Renders a message's images, and the lightbox.

/** @import { ChatImage } from "./conversation.js" */

import { button, byId, make, saveFile } from "../dom.js";

const lightbox = byId("lightbox", HTMLDialogElement);

/** @param {ChatImage} image */
export function fileOf({ src }) {
  const [, format, base64] = /^data:image\/(png|jpeg|webp|gif);base64,(.*)$/s.exec(src) ?? [];
  if (!format) throw new Error("This is not an image.");
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new File([bytes], `image.${format}`, { type: `image/${format}` });
}

/** @param {ChatImage} image */
function download(image) {
  const file = fileOf(image);
  saveFile(file.name, file);
}

/** @param {ChatImage} image */
function enlarge(image) {
  lightbox.replaceChildren(
    make("img", { src: image.src, alt: "The image, enlarged" }),
    make("footer", {}, button("Download", () => download(image)), button("Close", () => lightbox.close())),
  );
  lightbox.showModal();
}

lightbox.addEventListener("click", ({ target }) => target === lightbox && lightbox.close());

export class ImagesView {
  element = make("div", { className: "images" });
  #edit;
  /** @type {ChatImage[]} */
  #shown = [];

  /** @param {(image: ChatImage) => unknown} edit */
  constructor(edit) {
    this.#edit = edit;
  }

  /** @param {ChatImage[]} pictures */
  show(pictures) {
    this.element.hidden = pictures.length === 0;
    pictures.forEach((image, i) => {
      if (image === this.#shown[i]) return;
      const [figure, former] = [this.#figure(image), this.element.children[i]];
      if (former) former.replaceWith(figure);
      else this.element.append(figure);
    });
    this.#shown = [...pictures];
  }

  /** @param {ChatImage} image */
  #figure(image) {
    const frame = button("", () => enlarge(image), "frame");
    frame.append(
      make("img", { src: image.src, alt: image.partial ? "A preview. Enlarge it" : "An image. Enlarge it" }),
    );
    const caption = image.partial
      ? [make("span", { className: "muted" }, "Preview")]
      : [button("Download", () => download(image)), button("Edit this", () => this.#edit(image))];
    return make("figure", { className: image.partial ? "partial" : "" }, frame, make("figcaption", {}, ...caption));
  }
}
