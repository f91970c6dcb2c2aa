// @ts-check
// The enabled configuration, how far its latest change has come, and the changes before.

/** @import { Configuration, FabricEvent, Member, Rollout, ViewContext } from "../lib/types.js" */
/** @import { Tone } from "../lib/ui.js" */
import { href, param } from "../lib/address.js";
import { get, list } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { matches, textFilter } from "../lib/filters.js";
import { capitalize, count, natural, plural } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { pageOf } from "../lib/listing.js";
import { follow, onChange, store } from "../lib/store.js";
import { badge, card, chips, empty, facts, failure, loading, message, nodeLink, pageHeader, pairs, since, table } from "../lib/ui.js";

const REVISIONS = 8;

const PHASES = [
  ["CONFIG_PHASE_STAGE", "Stage", "Every live agent checks it. A refusal rolls it back."],
  ["CONFIG_PHASE_INSTALL", "Install", "Departing members are dropped, and new ones prepared."],
  ["CONFIG_PHASE_ENABLE", "Enable", "It takes effect on every agent."],
];

/** @type {Record<string, string>} */
const RDMA = { off: "Off", prefer: "Used where it works", require: "Required for every session" };

/**
 * @param {HTMLElement} root
 * @param {ViewContext} context
 */
export function mount(root, { signal }) {
  /** @type {Configuration | null} */
  let config = null;
  /** @type {FabricEvent[]} */
  let changes = [];
  /** @type {Error | null} */
  let error = null;
  let page = 0;

  const summary = h("div", { class: "slot" });
  const members = h("div", { class: "slot" });
  root.append(
    pageHeader("Configuration", ["Who is in the fabric, and how they may talk. Change it with ", h("code", {}, "weft apply"), "."]),
    summary,
    card("Members", textFilter("q", "Name, label or partition", () => turn(0)), members));

  /** @param {number} to */
  function turn(to) {
    page = to;
    draw();
  }

  function draw() {
    const rollout = store.status?.rollout;
    render(summary,
      error && failure(error),
      rollout && rolloutCard(rollout),
      config && h("div", { class: "columns" }, settingsCard(config), revisionsCard(changes)));
    render(members, ...(config ? memberList(config.members, page, turn) : [loading()]));
  }

  /** @param {Error} thrown */
  function failed(thrown) {
    error = thrown;
    draw();
  }

  follow(signal, { events: ["CONFIG"], failed }, async (shown) => {
    const query = { types: ["EVENT_TYPE_CONFIG"], newestFirst: true };
    [{ config }, { items: changes }] = await Promise.all([get("/v1/config", {}, shown), list("/v1/events", "events", query, REVISIONS, shown)]);
    error = null;
    draw();
  });
  onChange(signal, draw);
}

/** @param {Rollout} rollout */
function rolloutCard({ phase, revision, enabledRevision, agents, lagging, reason }) {
  if (phase === "CONFIG_PHASE_UNSPECIFIED" || revision === "0") return false;
  if (phase === "CONFIG_PHASE_ROLLED_BACK") {
    return card("Rollout", badge("warn", "Rolled back"),
      h("p", { class: "pad" }, h("strong", {}, `Revision ${revision} was rolled back, and revision ${enabledRevision} stays enabled. `), message(capitalize(reason))));
  }
  const done = phase === "CONFIG_PHASE_DONE";
  const at = done ? PHASES.length : PHASES.findIndex(([value]) => value === phase);
  const steps = PHASES.map(([, name, meaning], i) => {
    /** @type {[Tone, string]} */
    const [tone, state] = i < at ? ["ok", "done"] : i === at ? ["info", "under way"] : ["idle", "to come"];
    return h("li", { class: tone, "aria-current": i === at && "step" },
      h("p", {}, icon(tone), h("strong", {}, name), h("span", { class: "muted" }, state)), h("p", { class: "muted" }, meaning));
  });
  return card("Rollout", done ? badge(lagging ? "warn" : "ok", `Revision ${revision} is enabled`) : badge("info", `Rolling out revision ${revision}`),
    h("ol", { class: "phases" }, steps),
    h("footer", {}, progress(agents, lagging, done)));
}

/**
 * A finished rollout's counts are of the agents that were attached while it ran.
 * @param {number} agents
 * @param {number} lagging
 * @param {boolean} done
 */
function progress(agents, lagging, done) {
  if (agents + lagging === 0) return done ? "No agent was attached at the time. Each takes it as it attaches." : "No agent has answered yet.";
  const share = `${count(agents)} of ${plural(agents + lagging, "agent")}`;
  if (!done) return `${share} passed this phase.${lagging ? " Waiting for the rest." : ""}`;
  return `${share} attached at the time enabled it.${lagging ? " The rest did not confirm in time." : ""}`;
}

/** @param {Configuration} config */
function settingsCard({ revision = "0", cookie, join, partitions, removed, links }) {
  return card("Settings", "", h("div", { class: "pad" }, facts([
    ["Revision", revision === "0" ? "0, the built-in one" : revision],
    ["Cookie", h("code", {}, cookie)],
    ["Who may join", join === "listed" ? "Only the members listed" : "Any authenticated node"],
    ["Encrypted links", links?.requireEncryption ? "Required" : "Each agent’s choice"],
    ["RDMA", RDMA[links?.rdma || "off"]],
    ["Partitions", chips([...new Set(["default", ...partitions.map(({ name }) => name)])])],
    ["Removed nodes", removed.length ? chips(removed.toSorted(natural)) : "None"],
  ])));
}

/** @param {FabricEvent[]} changes */
function revisionsCard(changes) {
  return card("Recent revisions", h("a", { href: href("events", { type: "audit" }) }, "Who changed what"),
    changes.length
      ? table("Revisions", [
        { title: "Revision", class: "tight", cell: (e) => e.revision },
        { title: "Change", class: "prose", cell: (e) => e.reason },
        { title: "Enabled", class: "num muted", cell: (e) => since(e.time) },
      ], changes, (e) => e.cursor)
      : empty("No change in the history", "Print the configuration, edit it, and apply it.", "weft config get"));
}

/**
 * @param {Member[]} members
 * @param {number} page
 * @param {(page: number) => void} turn
 */
function memberList(members, page, turn) {
  if (!members.length) return [empty("No member is listed", "List a node to give it labels or partitions, or to make it a relay.", "weft node add NODE")];
  const text = param("q");
  const found = members.filter((m) => matches(text, [m.name, ...pairs(m.labels), ...partitionsOf(m)].join(" ")))
    .sort((a, b) => natural(a.name, b.name));
  return pageOf(found, page, turn, (rows) =>
    table("Members", [
      { title: "Name", class: "nowrap", cell: (m) => nodeLink(m.name) },
      { title: "Id", class: "num tight", cell: (m) => m.id || "–" },
      { title: "Admission", cell: (m) => (m.disabled ? badge("idle", "Disabled") : badge("ok", "Enabled")) },
      { title: "Relay", cell: (m) => (m.relay ? "Yes" : "No") },
      { title: "Partitions", cell: (m) => chips(partitionsOf(m)) },
      { title: "Labels", class: "prose", cell: (m) => chips(pairs(m.labels)) },
    ], rows, (m) => m.name));
}

/** @param {Member} member */
const partitionsOf = ({ partitions }) => pairs(Object.keys(partitions).length ? partitions : { default: "full" });
