// @ts-check
// Controls whose values live in the address. Build them once, outside render.

import { param, setParam } from "./address.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

const TYPING_PAUSE_MS = 150;

/**
 * The "/" key goes to a view's first one.
 * @param {string} name The parameter in the address.
 * @param {string} label
 * @param {() => void} changed
 */
export function textFilter(name, label, changed) {
  let timer = 0;
  const input = h("input", { type: "search", name, value: param(name), placeholder: label, "aria-label": label, autocomplete: "off", spellcheck: "false", maxlength: 253 });
  input.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      if (!input.isConnected) return;
      setParam(name, input.value.trim());
      changed();
    }, TYPING_PAUSE_MS);
  };
  return h("label", { class: "search" }, icon("search"), input);
}

/**
 * @param {string} name The parameter in the address.
 * @param {string} label
 * @param {Record<string, string>} choices The words for each value; "" is the default.
 * @param {() => void} changed
 */
export function choiceFilter(name, label, choices, changed) {
  const options = Object.entries(choices).map(([value, text]) => h("option", { value, selected: value === param(name) }, text));
  const select = h("select", { name, "aria-label": label }, options);
  select.onchange = () => {
    setParam(name, select.value);
    changed();
  };
  return select;
}

/**
 * Whether text holds every word that was typed, in either case.
 * @param {string} typed
 * @param {string} text
 */
export function matches(typed, text) {
  const lower = text.toLowerCase();
  return typed.toLowerCase().split(/\s+/).every((word) => lower.includes(word));
}

/**
 * The value of an enum that a choiceFilter has chosen, or "" for any.
 * @param {string} name The parameter in the address.
 * @param {string} prefix Such as "SESSION_STATE".
 */
export const chosenEnum = (name, prefix) => param(name) && `${prefix}_${param(name).toUpperCase()}`;
