// Shows how sure the model was of each token, and what else it considered.

/** @import { Message, Token } from "./conversation.js" */

import { button, byId, make } from "../dom.js";

const popover = byId("alternatives");

/**
 * Returns the tokens of the answer, without the tags that ended its reasoning.
 * @param {Message} message
 */
function answerTokens({ tokens = [], content, reasoning }) {
  const opening = content.trimStart().slice(0, 8);
  /** @param {number} from */
  const opens = (from) =>
    tokens.slice(from, from + 16).map(({ text }) => text).join("").trimStart().startsWith(opening);
  return reasoning ? tokens.slice(Math.max(tokens.slice(0, 16).findIndex((_, i) => opens(i)), 0)) : tokens;
}

/**
 * @param {Message} message
 * @param {(kept: Token[]) => unknown} resumeFrom
 */
export function confidenceView(message, resumeFrom) {
  const tokens = answerTokens(message);
  const view = make("p", { className: "plain confidence" });
  tokens.forEach((token, i) => {
    const className = token.p > 0.8 ? "sure" : token.p > 0.5 ? "likely" : token.p > 0.2 ? "unsure" : "unlikely";
    const title = [`${percent(token.p)} sure`, ...token.others.map(([text, p]) => `${percent(p)} ${visible(text)}`)]
      .join("\n");
    // One stop for the Tab key, and arrows within.
    const span = make("span", { className, title, role: "button", tabIndex: i ? -1 : 0 }, token.text);
    span.onclick = () => offer(span, token, (chosen) => resumeFrom([...tokens.slice(0, i), ...chosen]));
    span.onkeydown = (event) => {
      const neighbour = { ArrowLeft: span.previousSibling, ArrowRight: span.nextSibling }[event.key];
      if (neighbour instanceof HTMLElement) neighbour.focus();
      else if (event.key === "Enter") span.click();
      else return;
      event.preventDefault();
    };
    view.append(span);
  });
  return view;
}

/**
 * @param {HTMLElement} anchor
 * @param {Token} token
 * @param {(chosen: Token[]) => unknown} choose
 */
function offer(anchor, token, choose) {
  /** @param {Token[]} chosen */
  const pick = (chosen) => () => {
    popover.hidePopover();
    return choose(chosen);
  };
  popover.replaceChildren(
    make("p", { className: "muted" }, "Go on from here with"),
    ...token.others.map(([text, p]) => {
      const option = button(visible(text), pick([{ ...token, text, p }]));
      option.append(make("span", { className: "muted" }, percent(p)));
      return option;
    }),
    button("A new draw", pick([])),
  );
  popover.togglePopover(true);
  const { left, bottom } = anchor.getBoundingClientRect();
  popover.style.left = `${Math.min(left, innerWidth - popover.offsetWidth - 8)}px`;
  popover.style.top = `${Math.min(bottom + 4, innerHeight - popover.offsetHeight - 8)}px`;
  popover.querySelector("button")?.focus();
}

/** @param {number} share */
function percent(share) {
  return `${(100 * share).toFixed(1)}%`;
}

/** @param {string} text */
function visible(text) {
  return JSON.stringify(text);
}
