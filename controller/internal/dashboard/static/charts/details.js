// @ts-check
// Says in words what the topology and the matrix draw.

/** @import { FabricNode } from "../lib/types.js" */
/** @import { Group } from "./groups.js" */
/** @import { Bundle, Kind, Link } from "./links.js" */
import { h } from "../lib/dom.js";
import { count, duration, plural, route, seconds, words } from "../lib/format.js";
import { badge, card, chips, facts, nodeBadge, nodeLink, pairs, since } from "../lib/ui.js";
import { bundle, isDown, isUp, kindNames } from "./links.js";

const MAX_LISTED = 12;

/** @type {Record<Kind, string>} */
export const glyphs = { tcp: "T", rdma: "R", relay: "»", down: "×" };

/** @param {number | undefined} s */
export const latency = (s) => (s === undefined ? "" : duration(s));

/** @param {Kind} kind */
export const kindTag = (kind) => h("span", { class: "kind" }, h("span", { class: `swatch ${kind}`, "aria-hidden": "true" }, glyphs[kind]), kindNames[kind]);

/**
 * What is wrong with a bundle, such as "2 of 40 down"; empty if nothing is.
 * @param {Bundle} b
 */
export function complaint({ counts, troubled, links }) {
  const [n, word] = counts.down > 0 ? [counts.down, "down"] : counts.relay > 0 ? [counts.relay, "relayed"] : [troubled, "degraded"];
  return n > 0 ? `${count(n)} of ${count(links.length)} ${word}` : "";
}

/**
 * A bundle in one line, for a screen reader.
 * @param {Bundle | undefined} b
 */
export function spoken(b) {
  if (!b) return "not sampled";
  return [kindNames[b.kind], latency(b.seconds), (b.links.length > 1 || b.kind === "tcp" || b.kind === "rdma") && complaint(b)].filter(Boolean).join(", ");
}

/** @param {Link} link */
function cause({ session, paths }) {
  if (session?.state === "SESSION_STATE_UNREACHABLE") return "One end of the session is down.";
  const lost = paths.find((path) => !path.up);
  if (lost) return lost.error || `${lost.address || `The relay ${lost.via}`} does not answer.`;
  return `${route(session?.route)}.`;
}

/** @param {Link} link */
function linkItem(link) {
  return h("li", { key: `${link.from} ${link.to}` },
    h("div", { class: "spread" }, h("span", {}, nodeLink(link.from), " → ", nodeLink(link.to)),
      h("span", {}, h("span", { class: "muted" }, latency(link.seconds), "\u2002"), kindTag(link.kind))),
    link.trouble && h("p", { class: "muted" }, cause(link)));
}

/** @param {FabricNode} node */
const nodeItem = (node) => h("li", { key: node.name }, h("div", { class: "spread" }, nodeLink(node.name), h("span", {}, h("span", { class: "muted" }, since(node.since), "\u2002"), nodeBadge(node))));

/**
 * @template T
 * @param {T[]} all
 * @param {(one: T) => Element} item
 * @param {string} noun
 */
function capped(all, item, noun) {
  return all.length > 0 && h("ul", { class: "findings", key: noun }, all.slice(0, MAX_LISTED).map(item),
    all.length > MAX_LISTED && h("li", { class: "muted" }, `and ${plural(all.length - MAX_LISTED, `more ${noun}`)}`));
}

/**
 * Puts last what a node's being down explains already.
 * @param {Link} link
 */
const urgency = (link) => (link.session?.state === "SESSION_STATE_UNREACHABLE" ? 1 : link.kind === "down" ? 3 : link.trouble ? 2 : 0);

/** @param {Link[]} links */
const linkList = (links) => capped(links.toSorted((a, b) => urgency(b) - urgency(a)), linkItem, "path");

/** @param {Bundle} b */
function tally({ counts, seconds: median }) {
  const kinds = /** @type {Kind[]} */ (Object.keys(counts)).filter((kind) => counts[kind] > 0);
  return h("div", { class: "tally" }, kinds.map((kind) => h("span", {}, kindTag(kind), " ", count(counts[kind]))),
    median !== undefined && h("span", { class: "muted" }, `median ${latency(median)}`));
}

/** @param {Link} link */
function linkDetails({ kind, session, paths }) {
  return [
    h("div", { class: "pad" }, facts([
      ["Path", kindTag(kind)],
      ["Session", session ? `${words(session.state)}, epoch ${session.epoch}` : "None"],
      ["Route", session?.route ? [route(session.route), session.route.reason && `: ${session.route.reason}`] : "–"],
    ])),
    h("ul", { class: "findings" }, paths.length === 0 && h("li", { class: "muted" }, "No probe samples this direction, so it has no latency."), paths.map((path) => h("li", {},
      h("div", { class: "spread" }, h("code", {}, path.via ? `via ${path.via}` : path.address), path.up ? badge("ok", duration(seconds(path.roundTrip))) : badge("bad", "Down")),
      h("p", { class: "muted" }, path.up ? ["Measured ", since(path.measured)] : [path.error, " (", since(path.since), ")"])))),
  ];
}

/**
 * @param {string} title
 * @param {Bundle | undefined} b
 */
export function bundleCard(title, b) {
  if (!b) return card(title, "", h("p", { class: "pad muted" }, "Not sampled, and no session. To probe a pair, run ", h("code", {}, "weft trace NODE"), " on one of the two."));
  return b.links.length === 1 && title === `${b.links[0].from} → ${b.links[0].to}`
    ? card(title, "", ...linkDetails(b.links[0]))
    : card(title, plural(b.links.length, "path"), tally(b), linkList(b.links));
}

/**
 * @param {Group} group
 * @param {Link[]} links Of any nodes.
 */
export function groupCard({ title, nodes }, links) {
  const names = new Set(nodes.map((node) => node.name));
  const own = links.filter((link) => names.has(link.from) || names.has(link.to));
  const [first] = nodes;
  const alone = nodes.length === 1 && first.name === title;
  return card(title, alone ? nodeBadge(first) : plural(nodes.length, "node"),
    alone && Object.keys(first.labels).length > 0 && h("div", { class: "tally" }, chips(pairs(first.labels))),
    own.length > 0 ? tally(bundle(own)) : h("p", { class: "pad muted" }, "No session or sampled path."),
    !alone && capped(nodes.filter((node) => !isUp(node)), nodeItem, "node"),
    linkList(alone ? own : own.filter((link) => link.trouble)));
}

/**
 * @param {FabricNode[]} nodes
 * @param {Link[]} links
 */
export function summaryCard(nodes, links) {
  const absent = nodes.filter((node) => !isUp(node)).sort((a, b) => Number(isDown(b)) - Number(isDown(a)));
  const troubled = links.filter((link) => link.trouble);
  return card("In view", `${plural(nodes.length, "node")}, ${plural(links.length, "path")}`,
    links.length > 0 && tally(bundle(links)),
    absent.length + troubled.length === 0 && h("div", { class: "tally" }, badge("ok", "No trouble")),
    capped(absent, nodeItem, "node"), linkList(troubled));
}
