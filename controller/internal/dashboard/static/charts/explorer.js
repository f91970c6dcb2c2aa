// @ts-check
// The frame that the topology and the matrix share: data, filters, the sweep and
// a panel that describes whatever has the pointer or the focus.

/** @import { Child } from "../lib/dom.js" */
/** @import { FabricNode, Session } from "../lib/types.js" */
/** @import { Link, PathStatus } from "./links.js" */
import { param, setParam } from "../lib/address.js";
import { list, post } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { choiceFilter, textFilter } from "../lib/filters.js";
import { count, natural, plural } from "../lib/format.js";
import { SESSION_EVENTS, follow, followNodes, isAdmin, refreshAll, store } from "../lib/store.js";
import { empty, failure, loading, pageHeader, pairs } from "../lib/ui.js";
import { summaryCard } from "./details.js";
import { BY_NAME, dividingLabels } from "./groups.js";
import { isUp, joinLinks } from "./links.js";

/** The most sessions, and the most paths, that are read. */
const MAX_ITEMS = 50_000;
const MAX_NAMED = 5;
/** How long what one view has read may be drawn by the next. */
const REUSE_MS = 10_000;

/**
 * @typedef {object} Scene
 * @property {FabricNode[]} nodes All of them, in order of name.
 * @property {FabricNode[]} matches Those that pass the filters.
 * @property {Link[]} links All of them.
 * @property {(link: Link) => boolean} wanted Whether one passes the filters.
 * @property {boolean} filtered
 * @property {string} by The label to group by, if one is chosen.
 */

/**
 * @typedef {object} Drawing A part that has details carries their key in data-part.
 * @property {Child} trail
 * @property {FabricNode[]} nodes Those in view.
 * @property {Link[]} links
 * @property {(active: string, focused: string) => Child} picture
 * @property {(key: string) => Child} details
 */

/**
 * Outlasts a view, so that opening a group draws at once.
 * @type {{nodes?: FabricNode[], links?: Link[], cut?: boolean, at: number}}
 */
let known = { at: 0 };

/**
 * @param {FabricNode[]} nodes
 * @param {Link[]} links
 * @returns {Scene}
 */
function filter(nodes, links) {
  const onlyTrouble = param("show") === "trouble";
  const sought = param("q").toLowerCase();
  const wanted = (/** @type {Link} */ link) => link.trouble || !onlyTrouble;
  const linked = new Set(links.filter(wanted).flatMap((link) => [link.from, link.to]));
  // A whole name finds only its node, and not n10 as well as n1.
  const exact = nodes.filter((node) => node.name.toLowerCase() === sought);
  const found = exact.length > 0 ? exact : nodes.filter((node) => [node.name, ...pairs(node.labels)].some((text) => text.toLowerCase().includes(sought)));
  const matches = found.filter((node) => !onlyTrouble || !isUp(node) || linked.has(node.name));
  return { nodes, matches, links, wanted, filtered: onlyTrouble || sought !== "", by: param("by") };
}

/** @param {HTMLElement} outcome */
function sweepButton(outcome) {
  const button = h("button", { "data-action": "sweep", title: "Have every agent probe its sample now" }, "Sweep now");
  button.onclick = async () => {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    render(outcome, h("p", { class: "notice info" }, "Sweeping…"));
    try {
      /** @type {{swept: number, silent: string[]}} */
      const { swept, silent } = await post("/v1/paths:sweep");
      const names = silent.slice(0, MAX_NAMED).join(", ") + (silent.length > MAX_NAMED ? ` and ${count(silent.length - MAX_NAMED)} more` : "");
      render(outcome, h("p", { class: names ? "notice warn" : "notice ok" }, `Swept ${plural(swept, "node")}.`, names && ` No report came from ${names}.`));
      refreshAll();
    } catch (error) {
      render(outcome, failure(/** @type {Error} */ (error)));
    }
    button.ariaDisabled = null;
  };
  return button;
}

/** @param {EventTarget | null} target */
const partOf = (target) => (target instanceof Element && target.closest("[data-part]")?.getAttribute("data-part")) || "";

/**
 * @param {HTMLElement} root
 * @param {AbortSignal} signal
 * @param {{title: string, description: string, legend: Child, arrange: (scene: Scene) => Drawing}} view
 */
export function explore(root, signal, { title, description, legend, arrange }) {
  /** @type {Drawing | undefined} */
  let drawing;
  /** @type {{nodes?: Error, links?: Error}} */
  const errors = {};
  if (Date.now() - known.at > REUSE_MS) known = { at: 0 };
  let hovered = "";
  let focused = "";

  const outcome = h("div", { role: "status", class: "slot" });
  const notices = h("div", { class: "slot" });
  const steps = h("header");
  const picture = h("div", { class: "picture" });
  const panel = h("aside", { class: "panel", "aria-label": "Details" });
  const by = h("select", { name: "by", "aria-label": "Grouping" });
  by.onchange = () => {
    setParam("by", by.value);
    update();
  };
  root.append(
    pageHeader(title, description, isAdmin() && sweepButton(outcome)),
    h("div", { class: "toolbar" }, textFilter("q", "Name or label", update), by, choiceFilter("show", "Show", { "": "Everything", trouble: "Only trouble" }, update)),
    outcome, notices,
    h("div", { class: "explorer" }, h("section", { class: "card", "aria-label": title }, steps, picture, h("footer", { class: "legend", "aria-label": "Legend" }, legend)), panel));

  /** @type {(hover: string, focus: string) => void} */
  const point = (hover, focus) => {
    if (hover === hovered && focus === focused) return;
    [hovered, focused] = [hover, focus];
    paint();
  };
  picture.onpointerover = (event) => point(partOf(event.target), focused);
  picture.onpointerleave = () => point("", focused);
  picture.addEventListener("focusin", (event) => point("", partOf(event.target)));
  picture.onkeydown = (event) => event.key === "Escape" && point("", "");
  picture.onclick = (event) => point(hovered, partOf(event.target));

  function paint() {
    if (!drawing) return;
    const active = hovered || focused;
    render(picture, drawing.picture(active, focused));
    render(panel, drawing.details(active) || summaryCard(drawing.nodes, drawing.links));
  }

  function update() {
    const error = errors.nodes ?? errors.links;
    render(notices, store.connection === "live" && error && failure(error), known.cut && h("p", { class: "notice warn" }, `Only the first ${count(MAX_ITEMS)} sessions and paths are drawn.`));
    if (!known.nodes || !known.links) return render(picture, !error && loading());
    const choices = [["", "Group as needed"], ...dividingLabels(known.nodes).map((key) => [key, `Group by ${key}`]), [BY_NAME, "Group by range of names"]];
    render(by, choices.map(([value, text]) => h("option", { key: value, value, selected: value === param("by") }, text)));
    drawing = arrange(filter(known.nodes, known.links));
    render(steps, drawing.trail);
    if (drawing.nodes.length > 0) return paint();
    drawing = undefined;
    render(panel);
    if (known.nodes.length === 0) render(picture, empty("No nodes yet", "A node appears here once its agent joins.", "weft token create"));
    else if (param("show") === "trouble" && !param("q")) render(picture, empty("No trouble", "Every node here is up, and every sampled path is up and direct."));
    else render(picture, empty("No node matches", "Clear the filters, or go back to the whole fabric."));
  }

  /** @type {(what: "nodes" | "links") => (error?: Error) => void} */
  const settle = (what) => (error) => {
    errors[what] = error;
    update();
  };
  followNodes(signal, (nodes) => {
    known.nodes = nodes.sort((a, b) => natural(a.name, b.name));
    settle("nodes")();
  }, settle("nodes"));
  follow(signal, { events: [...SESSION_EVENTS, "TRAP"], everyMs: 5000, failed: settle("links") }, async (shown) => {
    /** @type {[{items: Session[], nextPageToken: string}, {items: PathStatus[], nextPageToken: string}]} */
    const [sessions, paths] = await Promise.all([list("/v1/sessions", "sessions", {}, MAX_ITEMS, shown), list("/v1/paths", "paths", {}, MAX_ITEMS, shown)]);
    known.links = joinLinks(sessions.items, paths.items);
    known.at = Date.now();
    known.cut = Boolean(sessions.nextPageToken || paths.nextPageToken);
    settle("links")();
  });
  update();
}
