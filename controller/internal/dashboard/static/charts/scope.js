// @ts-check
// How far a picture has been opened: a list of ranges, kept in the address.

/** @import { Group, Range } from "./groups.js" */
import { current, href, param } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { BY_NAME, rangeTitle } from "./groups.js";

/**
 * @param {string} name The parameter in the address.
 * @returns {Range[]} None if the parameter is malformed.
 */
export function readScope(name) {
  try {
    /** @type {string[][]} */
    const steps = JSON.parse(param(name));
    return steps.map(([key, first, last = first]) => ({ key: String(key), first: String(first), last: String(last) }));
  } catch {
    return [];
  }
}

/**
 * The present address, with other scopes.
 * @param {Record<string, Range[]>} scopes
 */
export function scopeHref(scopes) {
  const { view, params } = current();
  for (const [name, ranges] of Object.entries(scopes)) {
    const steps = ranges.map(({ key, first, last }) => (first === last ? [key, first] : [key, first, last]));
    params.set(name, steps.length > 0 ? JSON.stringify(steps) : "");
  }
  return href(view, Object.fromEntries(params));
}

/** @type {(scope: Range[], group: Group) => Range[]} */
export const opened = (scope, group) => (group.range ? [...scope, group.range] : scope);

/**
 * The steps that led to a scope, each a link back.
 * @param {string} name The parameter in the address.
 * @param {string} whole What to call the unopened picture.
 */
export function trail(name, whole) {
  const scope = readScope(name);
  const titles = [whole, ...scope.map((range) => (range.key === BY_NAME || !range.last ? rangeTitle(range) : `${range.key} ${rangeTitle(range)}`))];
  return h("nav", { class: "trail", "aria-label": whole }, titles.map((title, i) => [
    i > 0 && icon("chevron"),
    i < scope.length ? h("a", { href: scopeHref({ [name]: scope.slice(0, i) }) }, title) : h("strong", {}, title),
  ]));
}
