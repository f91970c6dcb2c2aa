// @ts-check
// Modal dialogs and passing messages.

/** @import { Child } from "./dom.js" */
import { h } from "./dom.js";
import { icon } from "./icons.js";

const TOAST_MS = 6000;

export const toasts = h("div", { class: "toasts", role: "status" });

/**
 * @param {import("./ui.js").Tone} tone
 * @param {string} text
 */
export function toast(tone, text) {
  const message = h("p", { class: `notice ${tone}` }, icon(tone), text);
  toasts.append(message);
  setTimeout(() => message.remove(), TOAST_MS);
}

/**
 * @param {string} title
 * @param {...Child} body
 */
export function openDialog(title, ...body) {
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), ...body);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
