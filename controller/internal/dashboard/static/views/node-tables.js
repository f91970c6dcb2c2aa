// @ts-check
// The lists on a node's page: its sessions, clients and segments.

/** @import { ClientUsage, History, ResourceUsage } from "../charts/history.js" */
/** @import { Entry, Session } from "../lib/types.js" */
import { endSessionAction } from "../lib/actions.js";
import { h } from "../lib/dom.js";
import { bytes, count, duration, plural, principal, rate, route, seconds, words } from "../lib/format.js";
import { isAdmin } from "../lib/store.js";
import { badge, chips, empty, nodeLink, since, table } from "../lib/ui.js";

/** A quota is shown as nearly spent from this share of it on. */
const NEARLY = 0.8;

/** @type {Record<string, import("../lib/ui.js").Tone>} */
const tones = { SESSION_STATE_UP: "ok", SESSION_STATE_ESTABLISHING: "info", SESSION_STATE_UNREACHABLE: "bad", SESSION_STATE_DOWN: "idle" };

/** @param {number} value */
export const knownRate = (value) => (Number.isFinite(value) ? rate(value) : "–");

/**
 * @param {string} name
 * @param {Session[]} sessions
 * @param {History} history
 */
export function sessionTable(name, sessions, history) {
  if (sessions.length === 0) return empty("No sessions", "One starts when a client here first uses another node, or is used by one.");
  const rows = sessions.map((session) => {
    const peer = session.nodeA === name ? session.nodeB : session.nodeA;
    return { ...session, peer, live: history.latest?.peers.find((one) => one.peer === peer && one.epoch === session.epoch) };
  });
  return table("Sessions", [
    { title: "Peer", cell: (s) => nodeLink(s.peer) },
    { title: "State", cell: (s) => badge(tones[s.state] ?? "idle", s.state === "SESSION_STATE_DOWN" ? "Ended" : words(s.state)) },
    { title: "Epoch", class: "num", cell: (s) => s.epoch },
    { title: "Route, or why it ended", class: "prose", cell: (s) => (s.state === "SESSION_STATE_DOWN" ? s.reason : [route(s.route), s.route?.reason && h("span", { class: "muted" }, `: ${s.route.reason}`)]) },
    { title: "Round trip", class: "num", cell: (s) => duration(seconds(s.live?.roundTrip)) },
    { title: "Sending", class: "num", cell: (s) => knownRate(history.peerRate(s.live, "bytesSent")) },
    { title: "Receiving", class: "num", cell: (s) => knownRate(history.peerRate(s.live, "bytesReceived")) },
    { title: "Resumes", class: "num", cell: (s) => (s.live ? count(s.live.resumes) : "–") },
    { title: "Since", class: "muted", cell: (s) => since(s.since) },
    isAdmin() && { title: "Action", class: "tight", cell: (s) => s.state !== "SESSION_STATE_DOWN" && endSessionAction(s.nodeA, s.nodeB) },
  ], rows, (s) => `${s.nodeA} ${s.nodeB}`);
}

/** @param {ResourceUsage} use */
const share = (use) => (Number(use.limit) > 0 ? Number(use.used) / Number(use.limit) : 0);

/** @param {ResourceUsage} use */
function quota(use) {
  const amount = use.bytes ? bytes : count;
  const tone = share(use) >= 1 ? "bad" : share(use) >= NEARLY ? "warn" : "info";
  return h("div", { key: use.resource, class: `quota ${tone}` },
    h("span", { class: "spread" }, use.resource, h("span", { class: "muted" }, `${amount(use.used)} of ${amount(use.limit)}`)),
    h("span", { class: "meter" }, h("span", { style: { width: `max(3px, ${100 * Math.min(1, share(use))}%)` } })));
}

/** @param {ClientUsage[]} clients Those that were refused most are shown first. */
export function clientTable(clients) {
  if (clients.length === 0) return empty("No clients", "No process is attached to this node’s agent.");
  return table("Clients", [
    { title: "Identity", class: "tight", cell: (c) => [h("span", { class: "name" }, principal(c.principal)), h("div", { class: "muted" }, c.principal.node && `on ${c.principal.node}`)] },
    { title: "Quotas in use", cell: (c) => h("div", { class: "quotas" }, c.resources.filter((use) => Number(use.used) > 0).map(quota)) },
    { title: "Refusals", class: "refusals", cell: (c) => (Number(c.refusals) > 0 ? [badge("warn", plural(c.refusals, "refusal")), h("p", { class: "muted" }, c.lastRefusal)] : "None") },
  ], clients.toSorted((a, b) => Number(b.refusals) - Number(a.refusals)), ({ principal: p }) => `${p.node} ${principal(p)}`);
}

/** @param {Entry[]} entries */
export function entryTable(entries) {
  if (entries.length === 0) return empty("Nothing published", "The node’s segments and endpoints appear here while it is up.");
  const isSegment = (/** @type {Entry} */ e) => e.kind === "ENTRY_KIND_SEGMENT";
  return table("Segments", [
    { title: "Name", class: "prose", cell: (e) => [h("span", { class: "muted" }, `${e.namespace}/`), h("span", { class: "name" }, e.name)] },
    { title: "Kind", cell: (e) => [words(e.kind), " ", e.revocation !== "REVOCATION_UNSPECIFIED" && badge("warn", e.revocation === "REVOCATION_DONE" ? "Revoked" : "Being revoked")] },
    { title: "Size", class: "num", cell: (e) => (isSegment(e) ? bytes(e.size) : "–") },
    { title: "Imports", class: "num", cell: (e) => (isSegment(e) ? count(e.importers) : "–") },
    { title: "Owner", class: "nowrap", cell: (e) => principal(e.owner) },
    { title: "Access", cell: (e) => (e.allow.length > 0 ? [chips(e.allow), e.allowOmitted > 0 && ` and ${count(e.allowOmitted)} more`] : h("span", { class: "muted" }, "Owner only")) },
  ], entries, (e) => `${e.node}/${e.namespace}/${e.name}${isSegment(e) ? "" : " endpoint"}`);
}
