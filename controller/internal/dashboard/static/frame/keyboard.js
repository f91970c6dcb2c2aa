// @ts-check
// Keyboard shortcuts, and the help that lists them.

import { href } from "../lib/address.js";
import { openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { ROUTES } from "./routes.js";

const CHORD_MS = 1500;

export const switchTheme = () => dispatchEvent(new Event("themeswitch"));

export function listenForKeys() {
  let chordEnds = 0;
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    if (event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement) {
      if (event.key === "Escape") document.querySelector("main")?.focus({ preventScroll: true });
      return;
    }
    const inChord = event.timeStamp < chordEnds;
    chordEnds = event.key === "g" ? event.timeStamp + CHORD_MS : 0;
    const route = inChord && ROUTES.find(({ key }) => key === event.key);
    if (route) location.hash = href(route.path);
    else if (event.key === "/") focusFilter();
    else if (event.key === "?") showKeys();
    else if (event.key === "T") switchTheme();
    else return;
    event.preventDefault();
  });
}

function focusFilter() {
  const input = document.querySelector("main input[type=search]");
  if (!(input instanceof HTMLInputElement)) return;
  input.focus();
  input.select();
}

export function showKeys() {
  /** @type {[string[], string][]} */
  const others = [[["/"], "Filter this view"], [["Esc"], "Leave a filter or a dialog"], [["Shift", "T"], "Switch between light and dark"], [["?"], "Show this help"]];
  /**
   * @param {string[]} keys
   * @param {string} effect
   */
  const row = (keys, effect) => [h("dt", {}, keys.map((key) => h("kbd", {}, key))), h("dd", {}, effect)];
  const dialog = openDialog("Keyboard shortcuts",
    h("dl", { class: "facts" }, ROUTES.map((route) => row(["g", route.key], `Go to ${route.title}`)), others.map(([keys, effect]) => row(keys, effect))),
    h("footer", {}, h("button", { onclick: () => dialog.close() }, "Close")));
}
