// @ts-check
// The fabric as a ring of nodes, or of groups of them, and the paths between.

/** @import { FabricNode, ViewContext } from "../lib/types.js" */
/** @import { Drawing, Scene } from "../charts/explorer.js" */
/** @import { Group } from "../charts/groups.js" */
/** @import { Bundle, Kind } from "../charts/links.js" */
/** @import { Point } from "../charts/ring.js" */
import { bundleCard, complaint, groupCard, latency } from "../charts/details.js";
import { explore } from "../charts/explorer.js";
import { MAX_GROUPS, divide, indexOf, single, within } from "../charts/groups.js";
import { bundle, isDown, isUp, kindNames } from "../charts/links.js";
import { HEIGHT, WIDTH, chord, ring, sunflower } from "../charts/ring.js";
import { opened, readScope, scopeHref, trail } from "../charts/scope.js";
import { nodeHref } from "../lib/address.js";
import { h, svg } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";

/** With more lines than this, only those of the active part have labels. */
const MAX_LABELS = 15;
const MAX_TITLE = 18;
/** On a fuller ring, lines bend and titles point outwards. */
const ROOMY = 6;

/** @typedef {"up" | "troubled" | "down" | "disabled"} Health */

/** @type {Record<Health, string>} */
const healthNames = { up: "Up", troubled: "Path in trouble", down: "Down", disabled: "Disabled" };

/**
 * The outline of a node's mark: a dot, a triangle, a cross or a bar.
 * @type {Record<Health, (at: Point, r: number) => string>}
 */
const shapes = {
  up: ({ x, y }, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`,
  troubled: ({ x, y }, r) => `M${x} ${y - 1.4 * r}l${1.4 * r} ${2.4 * r}h${-2.8 * r}z`,
  down: ({ x, y }, r) => `M${x - r} ${y - r}l${2 * r} ${2 * r}m0 ${-2 * r}l${-2 * r} ${2 * r}`,
  disabled: ({ x, y }, r) => `M${x - r} ${y}h${2 * r}`,
};

/**
 * @param {HTMLElement} root
 * @param {ViewContext} context
 */
export function mount(root, { signal }) {
  /** @type {(text: string, sample: Element) => Element} */
  const entry = (text, sample) => h("span", {}, svg("svg", { class: "topology", viewBox: "-14 -7 28 14", "aria-hidden": "true" }, sample), text);
  const legend = [
    h("strong", {}, "Paths"),
    ...Object.entries(kindNames).map(([kind, text]) => entry(text, svg("g", { class: `edge ${kind}` }, ...line("M-13 0h26", /** @type {Kind} */ (kind))))),
    h("strong", { class: "apart" }, "Nodes"),
    ...Object.entries(healthNames).map(([health, text]) => entry(text, svg("path", { class: `mark ${health}`, d: shapes[/** @type {Health} */ (health)]({ x: 0, y: 0 }, 4) }))),
  ];
  explore(root, signal, { title: "Topology", description: "Sessions and sampled paths, with their kind and round trip.", legend, arrange });
}

/**
 * RDMA is a double line.
 * @type {(d: string, kind: Kind) => (Element | false)[]}
 */
const line = (d, kind) => [svg("path", { class: "wire", d }), kind === "rdma" && svg("path", { class: "core", d })];

/**
 * Whether labels at two points would overlap.
 * @type {(a: Point, b: Point) => boolean}
 */
const collide = (a, b) => Math.abs(a.x - b.x) < 104 && Math.abs(a.y - b.y) < 24;

/**
 * @param {Scene} scene
 * @returns {Drawing}
 */
function arrange(scene) {
  const scope = readScope("in");
  const nodes = within(scene.matches, scope);
  const inside = new Set(nodes.map((node) => node.name));
  const links = scene.links.filter((link) => inside.has(link.from) || inside.has(link.to));
  const ends = new Set(links.filter(scene.wanted).flatMap((link) => [link.from, link.to]));
  const outside = scene.nodes.filter((node) => ends.has(node.name) && !inside.has(node.name));
  const own = divide(nodes, scene.by);
  const fits = scene.filtered && own.length + outside.length <= MAX_GROUPS;
  const groups = [...own, ...(fits || outside.length <= 1 ? outside.map(single) : [{ title: "Other nodes", nodes: outside, range: undefined }])];

  const index = indexOf(groups);
  const places = ring(groups.length, own.some((group) => group.range) ? 96 : 34);
  const placed = links.filter((link) => index.has(link.from) && index.has(link.to));
  /** @type {(link: {from: string, to: string}) => number[]} */
  const pairOf = (link) => [index.get(link.from) ?? 0, index.get(link.to) ?? 0].sort((a, b) => a - b);
  const edges = [...Map.groupBy(placed, (link) => pairOf(link).join()).values()]
    .map((members) => ({ ends: pairOf(members[0]), bundle: bundle(members) }))
    .filter((edge) => edge.ends[0] !== edge.ends[1] && edge.bundle.links.some(scene.wanted))
    .map((edge) => ({ ...edge, key: JSON.stringify(edge.ends.map((i) => groups[i].title)) }))
    .sort((a, b) => Number(a.bundle.troubled > 0) - Number(b.bundle.troubled > 0));

  const troubled = new Set(links.filter((link) => link.trouble).flatMap((link) => [link.from, link.to]));
  /** @type {(node: FabricNode) => Health} */
  const health = (node) => (isUp(node) ? (troubled.has(node.name) ? "troubled" : "up") : isDown(node) ? "down" : "disabled");
  const crowded = groups.length > ROOMY;

  /** @param {string} active */
  function picture(active) {
    const lit = edges.filter((edge) => edge.key === active || edge.ends.some((i) => groups[i].title === active));
    const shown = lit.length > 0 ? lit : edges;
    /** @param {{ends: number[]}} edge */
    const curve = ({ ends: [a, b] }) => chord(places[a], places[b], crowded);
    const worthy = [shown, shown.filter((edge) => edge.bundle.troubled > 0)].find((some) => some.length <= MAX_LABELS) ?? [];
    /** @type {typeof edges} */
    const labelled = [];
    // Trouble comes last among the edges, and has first claim to a place.
    for (const edge of worthy.toReversed()) {
      if (!labelled.some((other) => collide(curve(edge).middle, curve(other).middle))) labelled.push(edge);
    }
    return svg("svg", { class: `topology${edges.length > MAX_LABELS ? " dense" : ""}`, viewBox: `${-WIDTH / 2} ${-HEIGHT / 2} ${WIDTH} ${HEIGHT}`, role: "group", "aria-label": "Nodes and paths" },
      svg("g", { "aria-hidden": "true" }, edges.map((edge) => svg("g", { key: edge.key, "data-part": edge.key, class: `edge ${edge.bundle.kind}${lit.length === 0 ? "" : lit.includes(edge) ? " lit" : " faded"}` },
        svg("path", { class: "reach", d: curve(edge).d }), ...line(curve(edge).d, edge.bundle.kind)))),
      svg("g", {}, groups.map((group, i) => disc(group, places[i], health, crowded, i >= own.length, group.range && scopeHref({ in: opened(scope, group) })))),
      svg("g", { "aria-hidden": "true" }, labelled.map((edge) => label(edge.key, edge.bundle, curve(edge).middle, edge.ends.every((i) => groups[i].nodes.length === 1)))));
  }

  /** @param {string} key */
  function details(key) {
    const group = groups.find(({ title }) => title === key);
    const edge = edges.find((one) => one.key === key);
    return group ? groupCard(group, links) : edge && bundleCard(edge.ends.map((i) => groups[i].title).join(" ↔ "), edge.bundle);
  }
  return { trail: trail("in", "All nodes"), nodes, links, picture, details };
}

/**
 * @param {string} key
 * @param {Bundle} b
 * @param {Point} at
 * @param {boolean} pair Whether it joins two single nodes.
 */
function label(key, b, { x, y }, pair) {
  const oneWay = pair && b.counts.down === 1 && b.links.length === 2;
  const plain = [kindNames[b.kind], b.kind !== "down" && latency(b.seconds), b.troubled > 0 && b.kind === "tcp" && "degraded"].filter(Boolean).join(" · ");
  const text = oneWay ? "Down one way" : (!pair && complaint(b)) || plain;
  const width = text.length * 6.6 + 16;
  return svg("g", { key, class: `tag ${b.troubled > 0 && b.kind !== "down" ? "relay" : b.kind}`, transform: `translate(${x} ${y})` },
    svg("rect", { x: -width / 2, y: -11, width, height: 22, rx: 11 }), svg("text", { y: 4 }, text));
}

/**
 * @param {Group} group
 * @param {Point & {radius: number, angle: number}} place
 * @param {(node: FabricNode) => Health} health
 * @param {boolean} crowded
 * @param {boolean} outside Whether it is drawn only as the far end of paths.
 * @param {string | undefined} opens
 */
function disc({ title, nodes }, { x, y, radius, angle }, health, crowded, outside, opens) {
  const alone = !opens && nodes.length === 1;
  const { points, size } = alone ? { points: [{ x: 0, y: 0 }], size: Math.min(9, radius * 0.34) } : sunflower(nodes.length, radius);
  const marks = Map.groupBy(nodes.map((node, i) => ({ health: health(node), at: points[i] })), (mark) => mark.health);
  const kinds = /** @type {Health[]} */ (["up", "disabled", "troubled", "down"]).filter((kind) => marks.has(kind));
  const worst = kinds[kinds.length - 1];
  const down = marks.get("down")?.length;
  const note = alone ? (worst === "up" || worst === "troubled" ? "" : healthNames[worst]) : down ? `${count(down)} of ${count(nodes.length)} down` : plural(nodes.length, "node");

  const [dx, dy] = crowded ? [Math.cos(angle), Math.sin(angle)] : [0, Math.sin(angle) < -0.1 ? -1 : 1];
  const anchor = Math.abs(dx) < 0.1 ? "middle" : dx > 0 ? "start" : "end";
  const lines = note ? 2 : 1;
  const text = { x: dx * (radius + 7), y: dy * (radius + 7) + 12 + (dy - 1) * 7.5 * lines, "text-anchor": anchor };
  return svg("a", {
    key: title, "data-part": title, class: `disc ${worst}${outside ? " outside" : ""}${alone ? " alone" : ""}`, tabindex: 0, transform: `translate(${x} ${y})`,
    href: opens ?? (alone && nodeHref(title)), "aria-label": `${title}: ${alone ? healthNames[worst] : note}`,
  },
    svg("circle", { r: radius }),
    kinds.map((kind) => svg("path", { key: kind, class: `mark ${kind}`, d: marks.get(kind)?.map(({ at }) => shapes[kind](at, kind === "up" ? size : Math.max(size, 2.6))).join("") })),
    svg("text", { ...text, class: "title" }, title.length > MAX_TITLE ? `${title.slice(0, 7)}…${title.slice(8 - MAX_TITLE)}` : title),
    note && svg("text", { ...text, class: "note", dy: 15 }, note));
}
