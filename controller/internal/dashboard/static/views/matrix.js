// @ts-check
// Who reaches whom: a row dials a column. Either may be a group of nodes.

/** @import { ViewContext } from "../lib/types.js" */
/** @import { Drawing, Scene } from "../charts/explorer.js" */
/** @import { Group } from "../charts/groups.js" */
/** @import { Bundle, Kind } from "../charts/links.js" */
import { bundleCard, complaint, glyphs, groupCard, kindTag, latency, spoken } from "../charts/details.js";
import { explore } from "../charts/explorer.js";
import { divide, indexOf, within } from "../charts/groups.js";
import { bundle, isDown, isUp, kindNames } from "../charts/links.js";
import { opened, readScope, scopeHref, trail } from "../charts/scope.js";
import { nodeHref } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { icon } from "../lib/icons.js";

/** Up to this many columns, cells have room for words. */
const ROOMY = 8;

/** @type {Record<string, [number, number] | undefined>} */
const moves = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1], Home: [0, -Infinity], End: [0, Infinity], PageUp: [-Infinity, 0], PageDown: [Infinity, 0] };

/**
 * @param {HTMLElement} root
 * @param {ViewContext} context
 */
export function mount(root, { signal }) {
  const others = [["tcp", "T!", "One of its paths is down"], ["unsampled", "·", "Not sampled"], ["absent", "", "Node is not up"]];
  const legend = [
    ...Object.keys(kindNames).map((kind) => kindTag(/** @type {Kind} */ (kind))),
    ...others.map(([kind, glyph, text]) => h("span", { class: "kind" }, h("span", { class: `swatch ${kind}${kind === "tcp" ? " degraded" : ""}`, "aria-hidden": "true" }, glyph), text)),
  ];
  explore(root, signal, { title: "Reachability", description: "Each row dials each column. Agents probe a sample of pairs: their neighbours by name, and their sessions’ peers.", legend, arrange });
}

/**
 * The grid is one stop for Tab; arrows move within it, and Enter opens a cell.
 * @param {KeyboardEvent} event
 */
function steer(event) {
  const cell = /** @type {HTMLTableCellElement} */ (event.target);
  const row = cell.closest("tr");
  const rows = cell.closest("table")?.rows;
  const move = moves[event.key];
  if (event.key === "Enter") cell.click();
  if (!move || !row || !rows) return;
  event.preventDefault();
  /** @type {(at: number, length: number) => number} */
  const clamp = (at, length) => Math.max(0, Math.min(length - 1, at));
  rows[clamp(row.rowIndex + move[0], rows.length)].cells[clamp(cell.cellIndex + move[1], row.cells.length)].focus();
}

/** @param {Group} group */
const absent = ({ range, nodes }) => !range && !isUp(nodes[0]);

/**
 * "120µ", "4.5m": a round trip in seconds, for a small cell.
 * @param {number | undefined} s
 */
const terse = (s) => (s === undefined ? "" : latency(Number(s.toPrecision(2))).replace(/ (.)s$/, "$1").replace(" ", ""));

/**
 * @param {Bundle} b
 * @param {boolean} pair Whether it is of two single nodes.
 * @param {boolean} roomy
 */
function content(b, pair, roomy) {
  const degraded = b.troubled > 0 && (b.kind === "tcp" || b.kind === "rdma");
  const glyph = glyphs[b.kind] + (degraded ? "!" : "");
  if (!roomy) return [h("b", {}, glyph), h("small", {}, !pair && b.troubled > 0 ? count(b.counts.down || b.counts.relay || b.troubled) : terse(b.seconds))];
  const headline = !pair && b.troubled > 0 ? complaint(b) : kindNames[b.kind];
  return [h("b", {}, pair && b.troubled > 0 && `${degraded ? "!" : glyph} `, headline), h("small", {}, latency(b.seconds))];
}

/**
 * @param {Scene} scene
 * @returns {Drawing}
 */
function arrange(scene) {
  const [rowScope, columnScope] = [readScope("from"), readScope("to")];
  const sources = within(scene.matches, rowScope);
  const names = new Set(sources.map((node) => node.name));
  const reached = new Set(scene.links.filter((link) => scene.wanted(link) && names.has(link.from)).map((link) => link.to));
  const targets = within(scene.nodes.filter((node) => !scene.filtered || reached.has(node.name) || names.has(node.name)), columnScope);
  const [rows, columns] = [divide(sources, scene.by), divide(targets, scene.by)];
  const [rowOf, columnOf] = [indexOf(rows), indexOf(columns)];
  const links = scene.links.filter((link) => rowOf.has(link.from) && columnOf.has(link.to));
  const cells = new Map([...Map.groupBy(links, (link) => `${rowOf.get(link.from)} ${columnOf.get(link.to)}`)].map(([at, members]) => [at, bundle(members)]));
  const roomy = columns.length <= ROOMY;

  /** @type {(row?: Group, column?: Group) => string} */
  const keyOf = (row, column) => JSON.stringify([row?.title ?? null, column?.title ?? null]);
  /** @type {(key: string) => [number, number]} The row and the column, each -1 if there is none. */
  const locate = (key) => {
    const [row, column] = key ? JSON.parse(key) : [];
    return [rows.findIndex(({ title }) => title === row), columns.findIndex(({ title }) => title === column)];
  };
  /** @type {(row?: Group, column?: Group) => string} */
  const hrefOf = (row, column) => {
    if (row?.range || column?.range) return scopeHref({ from: row ? opened(rowScope, row) : rowScope, to: column ? opened(columnScope, column) : columnScope });
    return row && column ? "" : nodeHref((row ?? column)?.title ?? "");
  };

  /** @type {(active: string, focused: string) => Element} */
  function picture(active, focused) {
    const [litRow, litColumn] = locate(active);
    const [r, c] = locate(focused);
    const stop = r + c === -2 ? keyOf(rows[0], columns[0]) : keyOf(rows[r], columns[c]);
    /** @type {(row?: Group, column?: Group) => import("../lib/dom.js").Props} */
    const part = (row, column) => {
      const key = keyOf(row, column);
      const opens = !(row && column) || row.range || column.range;
      return { key, "data-part": key, tabindex: key === stop ? 0 : -1, "data-opens": Boolean(opens), onclick: opens && (() => location.assign(hrefOf(row, column))) };
    };
    /** @param {Group} group */
    const heading = (group) => {
      const down = group.nodes.filter(isDown).length;
      return h("span", { class: down ? "down" : "" }, (down > 0 || absent(group)) && icon(down ? "bad" : "idle"), h("span", {}, group.title),
        down > 0 && h("small", { class: group.range && roomy ? "" : "visually-hidden" }, group.range ? `${count(down)} down` : "down"));
    };
    /** @type {(row: Group, i: number, column: Group, j: number) => Element} */
    const cell = (row, i, column, j) => {
      const b = cells.get(`${i} ${j}`);
      const pair = !row.range && !column.range;
      const kind = b?.kind ?? (pair && row.title === column.title ? "self" : absent(row) || absent(column) ? "absent" : "unsampled");
      const state = kind === "self" ? "itself" : kind === "absent" ? "a node is not up" : spoken(b);
      return h("td", { ...part(row, column), class: `${kind}${b?.troubled ? " degraded" : ""}${b && b.troubled * 2 < b.links.length ? " few" : ""}`, "aria-label": `${row.title} to ${column.title}: ${state}` },
        b ? content(b, pair, roomy) : kind === "unsampled" && "·");
    };
    return h("table", { class: `matrix ${roomy ? "roomy" : "compact"}`, role: "grid", "aria-label": "Reachability", onkeydown: steer, style: { "--columns": String(columns.length), "--rows": String(rows.length) } },
      h("tr", {}, h("td", { class: "corner muted", tabindex: -1 }, "from ↓ to →"),
        columns.map((column, j) => h("th", { ...part(undefined, column), scope: "col", class: j === litColumn && "lit" }, heading(column)))),
      rows.map((row, i) => h("tr", { key: row.title },
        h("th", { ...part(row), scope: "row", class: i === litRow && "lit" }, heading(row)), columns.map((column, j) => cell(row, i, column, j)))));
  }

  /** @param {string} key */
  function details(key) {
    const [i, j] = locate(key);
    const [row, column] = [rows[i], columns[j]];
    if (!row || !column) return (row ?? column) && groupCard(row ?? column, scene.links);
    const b = cells.get(`${i} ${j}`);
    const lone = !b && ([row, column].find(absent) ?? (!row.range && row.title === column.title && row));
    return lone ? groupCard(lone, scene.links) : bundleCard(`${row.title} → ${column.title}`, b);
  }
  return { trail: [trail("from", "From all"), trail("to", "To all")], nodes: targets.length > 0 ? sources : [], links, picture, details };
}
