// @ts-check
// Says in words what an event means.

/** @import { FabricEvent } from "./types.js" */
/** @import { Tone } from "./ui.js" */
import { h } from "./dom.js";
import { capitalize, clock, count, plural, principal, route, words } from "./format.js";
import { icon } from "./icons.js";
import { message, nodeLink, table } from "./ui.js";

/**
 * @param {FabricEvent} event
 * @returns {[Tone, string]}
 */
function summarize(event) {
  const { entry, client, session, audit, trap } = event;
  const what = entry && `${words(entry.kind).toLowerCase()} ${entry.namespace}/${entry.name}`;
  const who = client && `${principal(client)} on ${client.node}`;
  const pair = session && `Session with ${session.peer}, epoch ${session.epoch},`;
  switch (event.type.replace("EVENT_TYPE_", "")) {
    case "PUBLISH": return ["info", `Published ${what}`];
    case "UNPUBLISH": return ["idle", `Withdrew ${what}`];
    case "REVOKE": return ["warn", `Revoked ${what}`];
    case "CONNECT": return ["info", `${who} connected to ${what}`];
    case "DISCONNECT": return ["idle", `${who} left ${what}`];
    case "SESSION_UP": return ["ok", `${pair} came up`];
    case "SESSION_DOWN": return ["warn", `${pair} ended`];
    case "ROUTE": return ["info", `${pair} moved to ${route(session?.route)}`];
    case "NODE_UP": return ["ok", "The node came up"];
    case "NODE_DOWN": return ["bad", "The node went down"];
    case "GAP": return ["warn", `The history lacks ${plural(event.lost, "event")} of this node`];
    case "CONFIG": return ["info", `Enabled revision ${event.revision}`];
  }
  if (audit) {
    const outcome = words(audit.outcome).toLowerCase();
    return [outcome === "done" ? "info" : "warn", `${audit.action} ${audit.target} by ${who ?? audit.actor}, ${outcome}${repeats(audit.repeats)}`];
  }
  if (trap) return [trap.kind === "TRAP_KIND_PATH_UP" ? "ok" : "warn", `${words(trap.kind)} to ${trap.peer} (${trap.path})${repeats(trap.repeats)}`];
  return ["info", what ?? ""];
}

/** @param {number | string} n */
const repeats = (n) => (Number(n) ? `, and ${count(n)} more like it` : "");

/**
 * All the words that eventList shows of an event, to search in.
 * @param {FabricEvent} event
 */
export const eventText = (event) => [words(event.type), event.node, summarize(event)[1], event.reason].join(" ");

/**
 * Routine events are plain, so that trouble stands out.
 * @param {FabricEvent} event
 */
function typeBadge(event) {
  const [tone] = summarize(event);
  return h("span", { class: `badge ${tone} ${tone === "warn" || tone === "bad" ? "" : "plain"}` }, icon(tone), words(event.trap?.kind ?? event.type));
}

/** @param {FabricEvent} event */
function account(event) {
  // A trap's reason is a whole account already.
  if (event.trap && event.reason) return [message(capitalize(event.reason)), repeats(event.trap.repeats)];
  return [summarize(event)[1], event.reason && h("span", { class: "muted" }, ": ", message(event.reason))];
}

/** @param {FabricEvent[]} events */
export function eventList(events) {
  return table("Events", [
    { title: "Time", class: "tight muted", cell: (e) => h("time", { datetime: e.time, title: e.time }, clock(e.time)) },
    { title: "Type", class: "tight", cell: (e) => typeBadge(e) },
    { title: "Node", class: "tight", cell: (e) => (e.node ? nodeLink(e.node) : "–") },
    { title: "What happened", class: "prose", cell: (e) => account(e) },
  ], events, (e) => e.cursor);
}
