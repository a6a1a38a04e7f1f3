// Reads the image files that users attach.

/** @import { ChatImage } from "./conversation.js" */

const maxBytes = 20 << 20;
const smallBytes = 512 << 10;
const maxPixels = 2_000_000;

/** @param {File} file */
export function isImage(file) {
  return /^image\/(png|jpeg|webp|gif)$/.test(file.type);
}

/**
 * @param {File} file
 * @returns {Promise<ChatImage>}
 */
export async function readImage(file) {
  if (!isImage(file)) throw new Error(`${file.name} is not a PNG, JPEG, WebP or GIF.`);
  if (file.size > maxBytes) throw new Error(`${file.name} is larger than ${maxBytes >> 20} MiB.`);
  const reader = new FileReader();
  await new Promise((onload, onerror) => Object.assign(reader, { onload, onerror }).readAsDataURL(file));
  return { src: String(reader.result) };
}

/**
 * Every turn sends all of a chat's images, so a large one is scaled down to the size that a model sees.
 * @param {File} file
 * @returns {Promise<ChatImage>}
 */
export async function readImageForPrompt(file) {
  const image = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is a broken image.`);
  });
  if (file.size <= smallBytes) return readImage(file);
  const scale = Math.min(1, Math.sqrt(maxPixels / (image.width * image.height)));
  const canvas = new OffscreenCanvas(Math.ceil(scale * image.width), Math.ceil(scale * image.height));
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.imageSmoothingQuality = "high";
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  const smaller = await canvas.convertToBlob({ type: "image/jpeg", quality: 0.9 });
  return readImage(new File([smaller], file.name, smaller));
}
