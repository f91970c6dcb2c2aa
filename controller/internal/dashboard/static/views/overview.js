// @ts-check
// The verdict, what needs attention, and the fabric in figures.

/** @import { Reading } from "../lib/rates.js" */
/** @import { Counts, FabricEvent, Problem, Status, ViewContext } from "../lib/types.js" */
import { href, nodeHref } from "../lib/address.js";
import { list } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { eventList } from "../lib/events.js";
import { bytes, count, plural, rate } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { followRates } from "../lib/rates.js";
import { SESSION_EVENTS, follow, onChange, store } from "../lib/store.js";
import { badge, card, empty, failure, loading, message, nodeLink, pageHeader, since, stat } from "../lib/ui.js";

const FIRST_PROBLEMS = 4;
const BUSIEST = 7;
const RECENT = 8;

/** Clients come and go too often to be news. */
const NOTABLE = [...SESSION_EVENTS, "PUBLISH", "UNPUBLISH", "REVOKE", "TRAP", "AUDIT"];

/**
 * @param {HTMLElement} root
 * @param {ViewContext} context
 */
export function mount(root, { signal }) {
  /** @type {Map<string, Reading> | Error | null} */
  let readings = null;
  /** @type {FabricEvent[] | Error | null} */
  let recent = null;
  let allProblems = false;

  function draw() {
    const { status } = store;
    if (!status) return;
    render(root,
      pageHeader("Overview", `Fabric ${status.fabric} · ${plural(status.counts.controllers, "controller")} · Weft ${status.version}`),
      verdict(status),
      status.problems.length > 0 && problems(status, allProblems, () => {
        allProblems = !allProblems;
        draw();
      }),
      figures(status.counts),
      h("div", { class: "overview-columns", key: "columns" },
        card("Busiest nodes", h("a", { href: href("nodes", { sort: "traffic" }) }, "All nodes"), busiest(readings)),
        card("Recent events", h("a", { href: href("events") }, "All events"), recentEvents(recent))));
  }

  /** @param {Map<string, Reading> | Error} next */
  function read(next) {
    readings = next;
    draw();
  }

  /** @param {FabricEvent[] | Error} next */
  function listed(next) {
    recent = next;
    draw();
  }

  onChange(signal, draw);
  followRates(signal, read, read);
  follow(signal, { events: NOTABLE, failed: listed }, async (shown) => {
    const query = { types: NOTABLE.map((type) => `EVENT_TYPE_${type}`), newestFirst: true };
    listed((await list("/v1/events", "events", query, RECENT, shown)).items);
  });
}

/** @param {FabricEvent[] | Error | null} events */
function recentEvents(events) {
  if (!events) return loading();
  if (events instanceof Error) return failure(events);
  return events.length ? eventList(events) : empty("Nothing has happened yet", "Events appear here as they come.");
}

/** @param {Counts} counts */
const nodeTotal = (counts) => counts.nodesUp + counts.nodesDown + counts.nodesDisabled;

/** @param {Status} status */
function verdict({ health, counts, problems, problemsOmitted }) {
  const total = problems.length + problemsOmitted;
  const attention = `${plural(total, "problem")} ${total === 1 ? "needs" : "need"} attention.`;
  const up = `${count(counts.nodesUp)} of ${plural(nodeTotal(counts), "node")} ${counts.nodesUp === 1 ? "is" : "are"} up.`;
  /** @type {[import("../lib/ui.js").Tone, string, string]} */
  let [tone, title, text] = ["ok", "The fabric is healthy", `${up} Nothing needs attention.`];
  if (health === "SEVERITY_CRITICAL") [tone, title, text] = ["bad", "Part of the fabric cannot be reached", `${up} ${attention}`];
  else if (health === "SEVERITY_WARNING") [tone, title, text] = ["warn", "The fabric is degraded", `${up} ${attention}`];
  else if (!nodeTotal(counts)) [tone, title, text] = ["idle", "No node has joined yet", "Make a token with `weft token create`, and start `weft agent` with it on each host."];
  if (store.connection !== "live") [tone, title, text] = ["idle", "The fabric’s health is unknown", `When last heard: ${text}`];
  return h("section", { id: "verdict", key: "verdict", class: tone, role: "status", "data-health": health },
    icon(tone), h("div", {}, h("h2", {}, title), h("p", {}, message(text))));
}

/**
 * @param {Status} status
 * @param {boolean} all
 * @param {() => void} toggle
 */
function problems({ problems, problemsOmitted }, all, toggle) {
  return card("Problems", "Worst first",
    h("ul", { class: "problems" }, (all ? problems : problems.slice(0, FIRST_PROBLEMS)).map(problem)),
    problems.length > FIRST_PROBLEMS && h("footer", {},
      h("button", { class: "small", "aria-expanded": String(all), onclick: toggle }, all ? "Show fewer" : `Show ${count(problems.length - FIRST_PROBLEMS)} more`),
      problemsOmitted > 0 && `Another ${count(problemsOmitted)} did not fit in the list.`));
}

/** @param {Problem} p */
function problem(p) {
  const [what] = p.summary.split(/[:;] /);
  const link = (/** @type {string} */ to, /** @type {string} */ text) => h("a", { href: to }, text);
  return h("li", { key: `${p.kind} ${p.node} ${p.peer}`, "data-kind": p.kind },
    h("div", {}, p.severity === "SEVERITY_CRITICAL" ? badge("bad", "Critical") : badge("warn", "Warning")),
    h("div", {},
      h("p", {}, h("strong", {}, what), message(p.summary.slice(what.length))),
      h("p", { class: "muted" }, message(p.remedy)),
      h("p", { class: "links" },
        [p.node, p.peer].filter(Boolean).map((name) => link(nodeHref(name), `Node ${name}`)),
        /^(peer|path)-/.test(p.kind) && link(href("matrix"), "Reachability"),
        /^(session|link|rdma)-/.test(p.kind) && link(href("sessions", { node: p.node }), "Sessions"),
        p.kind === "revocation-pending" && link(href("segments", { node: p.node }), "Segments"),
        /^rollout-|never-joined/.test(p.kind) && link(href("config"), "Configuration"),
        link(href("events", { node: p.node }), "Events"))),
    p.since && h("span", { class: "muted" }, since(p.since)));
}

/** @param {Counts} c */
function figures(c) {
  /**
   * @param {Record<string, number>} parts
   * @param {string} otherwise
   */
  const note = (parts, otherwise) => Object.entries(parts).filter(([, n]) => n).map(([what, n]) => `${count(n)} ${what}`).join(", ") || otherwise;
  const of = (/** @type {number} */ up, /** @type {number} */ all) => [count(up), h("small", {}, ` of ${count(all)} up`)];
  return h("div", { class: "stats", key: "stats" },
    stat("Nodes", of(c.nodesUp, nodeTotal(c)), note({ down: c.nodesDown, disabled: c.nodesDisabled }, "None down"), href("nodes")),
    stat("Sampled paths", of(c.pathsUp, c.pathsUp + c.pathsDown), note({ down: c.pathsDown }, "None down"), href("matrix")),
    stat("Sessions", count(c.sessionsUp), note({ "on RDMA": c.sessionsRdma, relayed: c.sessionsRelayed }, "None relayed"), href("sessions")),
    stat("Segments", count(c.segments), `${bytes(c.segmentBytes)} shared`, href("segments", { kind: "segment" })),
    stat("Endpoints", count(c.endpoints), "Taking messages", href("segments", { kind: "endpoint" })));
}

/** @param {Map<string, Reading> | Error | null} readings */
function busiest(readings) {
  if (readings instanceof Error) return failure(readings);
  const rated = [...(readings ?? [])].flatMap(([name, { rates }]) => (rates ? [{ name, total: rates.all }] : []));
  if (!readings || (readings.size && !rated.length)) return h("div", { class: "empty muted" }, "Measuring…");
  if (!readings.size && store.status?.counts.nodesUp) return empty("Not known", "No agent has answered in time.");
  const top = rated.filter(({ total }) => total > 0).sort((a, b) => b.total - a.total).slice(0, BUSIEST);
  if (!top.length) return empty("No traffic", "Nodes appear here while they move data.", "weft ping NODE");
  return h("ol", { class: "busiest" }, top.map(({ name, total }) =>
    h("li", { key: name }, nodeLink(name), h("span", { class: "num" }, rate(total)),
      h("span", { class: "meter" }, h("span", { style: { width: `${(100 * total) / top[0].total}%` } })))));
}
