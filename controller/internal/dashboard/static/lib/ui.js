// @ts-check
// The parts that views are made of.

/** @import { Child } from "./dom.js" */
/** @import { FabricNode } from "./types.js" */
import { nodeHref } from "./address.js";
import { h } from "./dom.js";
import { ago, capitalize, words } from "./format.js";
import { icon } from "./icons.js";
import { now } from "./store.js";

/** @typedef {"ok" | "warn" | "bad" | "idle" | "info"} Tone */

/**
 * @param {Child} title
 * @param {Child} description
 * @param {...Child} actions
 */
export function pageHeader(title, description, ...actions) {
  return h("header", { class: "page-header" },
    h("div", {}, h("h1", {}, title), h("p", { class: "muted" }, description)),
    h("div", { class: "actions" }, ...actions));
}

/**
 * A titled region. Its body has no padding, so that a table can fill it.
 * @param {string} title
 * @param {Child} aside Stands opposite the title.
 * @param {...Child} body
 */
export function card(title, aside, ...body) {
  return h("section", { class: "card", "aria-label": title, key: title },
    h("header", {}, h("h2", {}, title), h("div", { class: "muted" }, aside)), ...body);
}

/**
 * @param {string} label
 * @param {Child} value
 * @param {Child} [note]
 * @param {string} [href]
 */
export function stat(label, value, note, href) {
  return h(href ? "a" : "div", { class: "stat", href, "data-stat": label },
    h("span", { class: "muted" }, label), h("strong", {}, value), h("span", { class: "muted" }, note));
}

/**
 * A state, told by shape and word as well as by colour.
 * @param {Tone} tone
 * @param {string} text
 */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, icon(tone), text);

/** @param {FabricNode} node */
export function nodeBadge(node) {
  if (node.state === "NODE_STATE_UP") return node.connected ? badge("ok", "Up") : badge("warn", "Up, detached");
  return badge(node.state === "NODE_STATE_DOWN" ? "bad" : "idle", words(node.state));
}

/** @param {string} name */
export const nodeLink = (name) => h("a", { href: nodeHref(name), class: "name" }, name);

/**
 * A message from the server, which puts commands between backticks.
 * @param {string} text
 */
export const message = (text) => h("span", {}, text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? h("code", { class: "chip" }, part) : part)));

/** @param {string[]} texts */
export const chips = (texts) => h("span", { class: "chips" }, texts.map((text) => h("code", { class: "chip" }, text)));

/** @param {Record<string, string>} map */
export const pairs = (map) => Object.entries(map).map(([key, value]) => `${key}=${value}`).sort();

/**
 * "3 min ago". The frame keeps it counting.
 * @param {string | null | undefined} time
 */
export function since(time) {
  if (!time) return "–";
  return h("time", { datetime: time, title: new Date(time).toLocaleString(), class: "ago" }, ago(now() - Date.parse(time)));
}

/**
 * A button that shows or hides the detail of a table's row.
 * @param {string} text
 * @param {boolean} open
 * @param {() => void} onclick
 */
export const disclosure = (text, open, onclick) => h("button", { class: "disclose", "aria-expanded": String(open), onclick }, icon("chevron"), text);

/** @param {[string, Child][]} rows */
export function facts(rows) {
  return h("dl", { class: "facts" }, rows.map(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]));
}

/**
 * @template T
 * @typedef {{title: string, cell: (row: T) => Child, class?: string}} Column
 */

/**
 * @template T
 * @param {string} label
 * @param {(Column<T> | false)[]} columns The class "num" aligns figures.
 * @param {T[]} rows
 * @param {(row: T) => string} keyOf
 * @param {(row: T) => Child} [detailOf] What to show under a row, if anything.
 */
export function table(label, columns, rows, keyOf, detailOf) {
  const shown = columns.filter((column) => column !== false);
  const body = rows.map((row) => {
    const key = keyOf(row);
    const detail = detailOf?.(row);
    return [
      h("tr", { key, "data-key": key }, shown.map((column) => h("td", { class: column.class }, column.cell(row)))),
      !!detail && h("tr", { key: `${key} detail`, class: "detail" }, h("td", { colspan: shown.length }, detail)),
    ];
  });
  return h("div", { class: "table-scroll", key: label },
    h("table", { "aria-label": label },
      h("thead", {}, h("tr", {}, shown.map((column) => h("th", { scope: "col", class: column.class }, column.title)))),
      h("tbody", {}, body)));
}

/**
 * @param {string} title
 * @param {Child} advice
 * @param {string} [command] One that makes something appear.
 */
export function empty(title, advice, command) {
  return h("div", { class: "empty", key: "empty" },
    h("strong", {}, title), h("p", { class: "muted" }, advice), command && h("code", { class: "command" }, command));
}

export const loading = () => h("div", { class: "empty muted loading", role: "status", key: "loading" }, "Loading…");

/** @param {Error} error */
export const failure = (error) => h("p", { class: "notice bad", role: "alert", key: "failure" }, icon("bad"), message(capitalize(error.message)));
