// @ts-check
// The latest session of each pair, and from the history its earlier ones.

/** @import { FabricEvent, Session, ViewContext } from "../lib/types.js" */
/** @import { Tone } from "../lib/ui.js" */
import { endSessionAction } from "../lib/actions.js";
import { param } from "../lib/address.js";
import { list } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { choiceFilter, chosenEnum, textFilter } from "../lib/filters.js";
import { clock, count, duration, route, words } from "../lib/format.js";
import { PAGE_SIZE, listing, noMatch, rowDetail } from "../lib/listing.js";
import { SESSION_EVENTS, isAdmin } from "../lib/store.js";
import { badge, empty, message, nodeLink, pageHeader, since, table } from "../lib/ui.js";

const SEARCHED_EVENTS = 2000;

/** @type {Record<string, Tone>} */
const TONES = { SESSION_STATE_UP: "ok", SESSION_STATE_ESTABLISHING: "info", SESSION_STATE_UNREACHABLE: "bad" };

/** @param {Session} session */
const keyOf = (session) => `${session.nodeA} ${session.nodeB}`;

/** @param {Session} session */
const ended = (session) => session.state === "SESSION_STATE_DOWN";

/**
 * @param {HTMLElement} root
 * @param {ViewContext} context
 */
export function mount(root, { signal }) {
  const history = rowDetail(signal, { events: SESSION_EVENTS, load: loadEpochs, show: epochTable }, () => sessions.draw());
  const sessions = listing(signal, {
    events: SESSION_EVENTS,
    load: (pageToken, shown) => list("/v1/sessions", "sessions", { pageToken, node: param("node"), state: chosenEnum("state", "SESSION_STATE") }, PAGE_SIZE, shown),
    empty: () => (param("node") || param("state") ? noMatch() : empty("No sessions yet", "A session starts when one node first uses a segment or an endpoint of another.", "weft segment get NODE/NAME")),
    table: (/** @type {Session[]} */ rows) => table("Sessions", [
      { title: "Nodes", class: "nowrap", cell: (s) => [nodeLink(s.nodeA), h("span", { class: "muted" }, " and "), nodeLink(s.nodeB)] },
      { title: "State", cell: (s) => badge(TONES[s.state] ?? "idle", ended(s) ? "Ended" : words(s.state)) },
      { title: "Since", class: "muted age", cell: (s) => since(s.since) },
      { title: "Epoch", class: "num", cell: (s) => s.epoch },
      { title: "Route, or why it ended", class: "prose wide", cell: routeOrEnd },
      { title: "History", cell: (s) => history.toggle(keyOf(s), "Epochs") },
      isAdmin() && { title: "Action", class: "num", cell: (s) => !ended(s) && endSessionAction(s.nodeA, s.nodeB) },
    ], rows, keyOf, (s) => history.isOpen(keyOf(s)) && history.content()),
  });
  root.append(
    pageHeader("Sessions", "The latest session of each pair of nodes. Each new one has a higher epoch."),
    h("div", { class: "toolbar", role: "search" },
      textFilter("node", "Node’s full name", sessions.restart),
      choiceFilter("state", "State", { "": "Any state", up: "Up", establishing: "Establishing", unreachable: "Unreachable", down: "Ended" }, sessions.restart)),
    sessions.element);
}

/** @param {Session} session */
function routeOrEnd(session) {
  if (!session.route) return message(session.reason || "–");
  const { address, reason } = session.route;
  return [route(session.route), " ", h("code", { class: "muted" }, address), reason && h("p", { class: "muted" }, `Not on RDMA: ${reason}`)];
}

/** @typedef {{epoch: string, up?: FabricEvent, ends: FabricEvent[]}} Epoch */

/**
 * @param {string} key
 * @param {AbortSignal} signal
 */
async function loadEpochs(key, signal) {
  const query = { node: key.split(" ")[0], types: ["EVENT_TYPE_SESSION_UP", "EVENT_TYPE_SESSION_DOWN"], newestFirst: true };
  /** @type {import("../lib/api.js").Page<FabricEvent>} */
  const { items, nextPageToken } = await list("/v1/events", "events", query, SEARCHED_EVENTS, signal);
  const ofPair = items.filter((e) => [e.node, e.session?.peer].sort().join(" ") === key).reverse();
  /** @type {Epoch[]} */
  const epochs = [...Map.groupBy(ofPair, (e) => e.session?.epoch ?? "")].map(([epoch, events]) => ({
    epoch,
    up: events.find((e) => e.type === "EVENT_TYPE_SESSION_UP"),
    ends: events.filter((e) => e.type === "EVENT_TYPE_SESSION_DOWN"),
  }));
  return { epochs: epochs.sort((a, b) => Number(BigInt(b.epoch) - BigInt(a.epoch))), cut: nextPageToken !== "" };
}

/** @param {{epochs: Epoch[], cut: boolean}} history */
function epochTable({ epochs, cut }) {
  const note = cut && h("p", { class: "muted" }, `From the first node’s latest ${count(SEARCHED_EVENTS)} session events.`);
  if (!epochs.length) return [h("p", { class: "muted" }, "The history holds no event of this pair."), note];
  /** @param {Epoch} epoch */
  const lasted = ({ up, ends: [end] }) => (up && end ? duration(Math.max(0, Date.parse(end.time) - Date.parse(up.time)) / 1000) : "–");
  /** @param {FabricEvent[]} ends Both agents and the controller may report one, and may differ. */
  const reasons = (ends) => [...Map.groupBy(ends, (end) => end.reason)].map(([reason, same], _, all) =>
    h("p", {}, message(reason), all.length > 1 && h("span", { class: "muted" }, ` (at ${[...new Set(same.map((end) => end.node))].join(" and ")})`)));
  return [
    table("Epochs", [
      { title: "Epoch", class: "tight", cell: (e) => e.epoch },
      { title: "Came up", class: "tight", cell: (e) => (e.up ? clock(e.up.time) : "–") },
      { title: "Ended", class: "tight", cell: (e) => (e.ends.length ? clock(e.ends[0].time) : "–") },
      { title: "Lasted", class: "tight num", cell: lasted },
      { title: "Why it ended", class: "prose", cell: (e) => (e.ends.length ? reasons(e.ends) : h("span", { class: "muted" }, "No end is recorded")) },
    ], epochs, (e) => e.epoch),
    note,
  ];
}
