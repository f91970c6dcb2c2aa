// @ts-check
// One node: what the controller knows of it, and what its agent says each second.

/** @import { Entry, FabricEvent, FabricNode, Session, ViewContext } from "../lib/types.js" */
import { History } from "../charts/history.js";
import { isDown, isUp } from "../charts/links.js";
import { RATE, TIME, plot } from "../charts/plot.js";
import { nodeAction } from "../lib/actions.js";
import { href } from "../lib/address.js";
import { ApiError, Code, get, list, path } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { eventList } from "../lib/events.js";
import { capitalize, count, duration, plural, seconds } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { NODE_EVENTS, SESSION_EVENTS, follow, onChange, store } from "../lib/store.js";
import { card, chips, empty, facts, failure, loading, message, nodeBadge, pageHeader, pairs, since, stat } from "../lib/ui.js";
import { clientTable, entryTable, knownRate, sessionTable } from "./node-tables.js";

const MAX_ROWS = 50;
const MAX_EVENTS = 10;
const MAX_PROBLEMS = 4;

/**
 * @typedef {object} Page
 * @property {FabricNode} [node]
 * @property {{items: Session[], nextPageToken: string}} [sessions]
 * @property {{items: Entry[], nextPageToken: string}} [entries]
 * @property {FabricEvent[]} [events]
 * @property {Error} [error] Of reading the node.
 * @property {Error} [listError]
 * @property {Error} [silence] Of asking its agent.
 */

/**
 * @param {"bad" | "warn" | "idle"} tone
 * @param {string} what Its first clause stands out.
 * @param {string} advice
 */
function notice(tone, what, advice) {
  const [headline] = what.split(/[:;] /);
  return h("p", { class: `notice ${tone}` }, icon(tone), h("span", {}, h("strong", {}, headline), message(`${what.slice(headline.length)} ${advice}`)));
}

/** @type {(text: string) => string} */
const sentence = (text) => text && `${capitalize(text).replace(/\.$/, "")}.`;

/**
 * Why the node is not as it should be.
 * @param {FabricNode} node
 * @param {Page} page
 */
function explain(node, { silence }) {
  if (isDown(node)) return [notice("bad", "The node is down.", `${sentence(node.reason)} Check that its host is up and that its agent runs.`)];
  if (!isUp(node)) return [notice("idle", "The node is disabled.", "It is shut out of the fabric until an admin enables it.")];
  const problems = (store.status?.problems ?? []).filter((problem) => problem.node === node.name || problem.peer === node.name);
  return [
    silence && store.connection === "live" && notice("warn", "Its agent does not answer.", sentence(silence.message)),
    ...problems.slice(0, MAX_PROBLEMS).map((problem) => notice(problem.severity === "SEVERITY_CRITICAL" ? "bad" : "warn", sentence(problem.summary), sentence(problem.remedy))),
  ];
}

/**
 * @param {HTMLElement} root
 * @param {ViewContext} context
 */
export function mount(root, { signal, name }) {
  /** @type {Page} */
  const page = {};
  const history = new History();
  const throughput = plot("Throughput", RATE, [{ field: "sent", title: "Sent" }, { field: "received", title: "Received" }, { field: "local", title: "Same host" }], signal);
  const trips = plot("Round trip of its sessions", TIME, [{ field: "median", title: "Median" }, { field: "slowest", title: "Slowest" }], signal);
  const [top, plots, bottom] = [h("div", { class: "slot" }), h("div", { class: "columns" }, throughput.element, trips.element), h("div", { class: "slot" })];
  root.append(top, plots, bottom);

  /** @type {(view: string, more: unknown) => Element} */
  const all = (view, more) => h("a", { href: href(view, { node: name }) }, more ? `The first ${MAX_ROWS}; see all` : "See all");

  function draw() {
    const { node, error, sessions, entries, events } = page;
    const unknown = error instanceof ApiError && (error.code === Code.NOT_FOUND || error.code === Code.INVALID_ARGUMENT);
    plots.style.display = node && !unknown ? "" : "none";
    if (!node || unknown) {
      render(top, pageHeader(name, ""), unknown ? empty("There is no such node", h("a", { href: href("nodes") }, "See all nodes")) : error ? failure(error) : loading());
      return render(bottom);
    }
    const agent = history.latest;
    const sample = agent && history.samples.at(-1);
    const silent = page.silence || !isUp(node);
    const fault = store.connection === "live" && (error ?? page.listError);
    render(top,
      pageHeader([name, " ", nodeBadge(node)], ["Node ", node.id, " · last changed ", since(node.since)],
        h("a", { class: "jump", href: href("topology", { q: name }) }, "Its paths"), nodeAction(node)),
      fault && failure(fault), explain(node, page),
      h("div", { class: "stats" },
        stat("Sending", knownRate(sample?.sent ?? NaN), "to other nodes"),
        stat("Receiving", knownRate(sample?.received ?? NaN), "from other nodes"),
        stat("Round trip", duration(sample?.median ?? NaN), "median of its sessions"),
        stat("Clients", agent ? count(agent.traffic.clients) : "–", agent ? `${plural(agent.traffic.refusals, "request")} refused` : "attached to its agent")));
    throughput.show(history.samples, silent ? "No answer from the agent" : "Measuring…");
    trips.show(history.samples, silent ? "No answer from the agent" : agent?.traffic.sessions === 0 ? "No session to measure" : "Measuring…");
    render(bottom,
      card("About", "", h("div", { class: "pad about" }, facts([
        ["Labels", Object.keys(node.labels).length > 0 ? chips(pairs(node.labels)) : "None"],
        ["Addresses", node.addresses.length > 0 ? chips(node.addresses) : "None"],
        ["Agent", agent ? `${agent.version}, running for ${duration(Math.floor(Math.max(1, seconds(agent.uptime))))}, on configuration revision ${agent.configRevision}` : "–"],
        ["Incarnation", h("code", {}, node.incarnation)],
      ]))),
      card("Sessions", all("sessions", sessions?.nextPageToken), sessions ? sessionTable(name, sessions.items, history) : loading()),
      card("Clients", agent && agent.clientsOmitted > 0 && `${count(agent.clientsOmitted)} more did not fit`,
        agent ? clientTable(agent.clients) : silent ? empty("Not known", "Only the node’s agent knows its clients.") : loading()),
      card("Segments and endpoints", all("segments", entries?.nextPageToken), entries ? entryTable(entries.items) : loading()),
      card("Recent events", all("events", false), !events ? loading() : events.length > 0 ? eventList(events) : empty("No events", "The history holds none of this node’s.")));
  }

  /** @param {Page} news */
  const learn = (news) => {
    Object.assign(page, news);
    draw();
  };

  follow(signal, { events: NODE_EVENTS, everyMs: 3000, failed: (error) => learn({ error }) }, async (shown) => {
    /** @type {{node: FabricNode}} */
    const { node } = await get(path`/v1/nodes/${name}`, {}, shown);
    const first = !page.node;
    learn({ node, error: undefined });
    if (first) followParts();
  });
  onChange(signal, draw);

  /** Starts once the node is known to exist. */
  function followParts() {
    const events = [...SESSION_EVENTS, "PUBLISH", "UNPUBLISH", "REVOKE"];
    follow(signal, { events, everyMs: 5000, failed: (listError) => learn({ listError }) }, async (shown) => {
      /** @type {[Page["sessions"], Page["entries"], {items: FabricEvent[]}]} */
      const [sessions, entries, recent] = await Promise.all([
        list("/v1/sessions", "sessions", { node: name }, MAX_ROWS, shown),
        list("/v1/segments", "entries", { node: name }, MAX_ROWS, shown),
        list("/v1/events", "events", { node: name, newestFirst: true }, MAX_EVENTS, shown),
      ]);
      learn({ sessions, entries, events: recent.items, listError: undefined });
    });
    /** @param {Error} [silence] */
    const failed = (silence) => {
      history.lose();
      learn({ silence });
    };
    follow(signal, { everyMs: 1000, failed }, async (shown) => {
      if (!page.node || !isUp(page.node)) return failed();
      history.add(await get(path`/v1/nodes/${name}:inspect`, {}, shown));
      learn({ silence: undefined });
    });
  }
}
