// @ts-check
// The directory, a page at a time, with who may use each entry and who does.

/** @import { Entry, Importer, ViewContext } from "../lib/types.js" */
/** @import { Tone } from "../lib/ui.js" */
import { revokeAction } from "../lib/actions.js";
import { href, param } from "../lib/address.js";
import { get, list, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { choiceFilter, chosenEnum, textFilter } from "../lib/filters.js";
import { bytes, count, plural, principal } from "../lib/format.js";
import { PAGE_SIZE, listing, noMatch, rowDetail } from "../lib/listing.js";
import { NODE_EVENTS, isAdmin } from "../lib/store.js";
import { badge, chips, empty, facts, nodeLink, pageHeader, table } from "../lib/ui.js";

const EVENTS = [...NODE_EVENTS, "PUBLISH", "UNPUBLISH", "CONNECT", "DISCONNECT", "REVOKE", "AUDIT", "GAP"];
const RULES_IN_ROW = 2;

/** @type {Record<string, [Tone, string, string]>} A tone, a word and its meaning. */
const STATES = {
  REVOCATION_UNSPECIFIED: ["ok", "Published", ""],
  REVOCATION_REQUESTED: ["warn", "Revocation requested", "Its agent has not confirmed, and may still serve it."],
  REVOCATION_PENDING: ["warn", "Revoking", "Its agent serves nobody, but a process on its host may keep it mapped until the owner has moved it."],
  REVOCATION_DONE: ["idle", "Revoked", "No importer can reach it. It stays listed until its owner withdraws it."],
};

/** @param {Entry} entry */
const isSegment = (entry) => entry.kind === "ENTRY_KIND_SEGMENT";

/**
 * A segment and an endpoint may share a name.
 * @param {Entry} entry
 */
const keyOf = (entry) => `${entry.node}/${entry.namespace}/${entry.name}${isSegment(entry) ? "" : "/endpoint"}`;

/**
 * @param {HTMLElement} root
 * @param {ViewContext} context
 */
export function mount(root, { signal }) {
  const filter = () => ({ namePrefix: param("name"), node: param("node"), namespace: param("namespace"), kind: chosenEnum("kind", "ENTRY_KIND") });
  const importers = rowDetail(signal, { events: EVENTS, load: loadImporters, show: importerTable }, () => entries.draw());
  const entries = listing(signal, {
    events: EVENTS,
    load: (pageToken, shown) => list("/v1/segments", "entries", { ...filter(), pageToken }, PAGE_SIZE, shown),
    empty: () => (Object.values(filter()).some(Boolean) ? noMatch() : empty("Nothing is published", "Segments and endpoints appear here as programs publish them.", "weft segment export hosts --file /etc/hosts")),
    table: (/** @type {Entry[]} */ rows) => table("Segments", [
      { title: "Name", class: "prose", cell: (e) => importers.toggle(keyOf(e), e.name) },
      { title: "Node", class: "nowrap", cell: (e) => nodeLink(e.node) },
      { title: "Namespace", cell: (e) => e.namespace },
      { title: "State", cell: stateBadge },
      { title: "Size", class: "num", cell: (e) => (isSegment(e) ? bytes(e.size) : h("span", { class: "muted" }, "Endpoint")) },
      { title: "Imports", class: "num", cell: (e) => (isSegment(e) ? count(e.importers) : h("span", { class: "muted" }, "–")) },
      { title: "Owner", class: "nowrap", cell: (e) => principal(e.owner) },
      { title: "Access", class: "prose", cell: (e) => accessList(e, RULES_IN_ROW) },
      isAdmin() && { title: "Action", class: "num", cell: (e) => isSegment(e) && e.revocation === "REVOCATION_UNSPECIFIED" && revokeAction(e) },
    ], rows, keyOf, (e) => importers.isOpen(keyOf(e)) &&
      h("div", { class: "columns" }, about(e), isSegment(e) && h("div", {}, importers.content()))),
  });
  root.append(
    pageHeader("Segments", "Shared memory and endpoints that programs have published. Open one to see who imports it."),
    h("div", { class: "toolbar", role: "search" },
      textFilter("name", "Name starts with", entries.restart),
      textFilter("node", "Node’s full name", entries.restart),
      textFilter("namespace", "Namespace", entries.restart),
      choiceFilter("kind", "Kind", { "": "Segments and endpoints", segment: "Segments", endpoint: "Endpoints" }, entries.restart)),
    entries.element);
}

/** @param {Entry} entry */
function stateBadge(entry) {
  const [tone, word] = STATES[entry.revocation];
  return badge(tone, word);
}

/**
 * @param {Entry} entry
 * @param {number} most How many rules to show.
 */
function accessList({ allow, allowOmitted }, most) {
  const rest = Math.max(0, allow.length - most) + allowOmitted;
  if (!allow.length && !rest) return h("span", { class: "muted" }, "Owner only");
  return [chips(allow.slice(0, most)), rest > 0 && h("span", { class: "muted nowrap" }, ` and ${count(rest)} more`)];
}

/** @param {Entry} entry */
function about(entry) {
  return facts([
    ["State", [stateBadge(entry), h("p", { class: "muted" }, STATES[entry.revocation][2])]],
    ["Access list", accessList(entry, Infinity)],
    ["Owner", `${principal(entry.owner)} on ${entry.node}`],
    isSegment(entry) ? ["Size", plural(entry.size, "byte")] : ["Kind", "Endpoint"],
    ["Id", h("code", {}, entry.id)],
    ["History", h("a", { href: href("events", { node: entry.node, q: `${entry.namespace}/${entry.name}` }) }, "Its events")],
  ]);
}

/** @typedef {{importers: Importer[], importersOmitted: number}} Imports */

/**
 * @param {string} key
 * @param {AbortSignal} signal
 * @returns {Promise<Imports>}
 */
async function loadImporters(key, signal) {
  const [node, namespace, name, endpoint] = key.split("/");
  if (endpoint) return { importers: [], importersOmitted: 0 };
  return get(path`/v1/segments/${node}/${namespace}/${name}:inspect`, {}, signal);
}

/** @param {Imports} imports */
function importerTable({ importers, importersOmitted }) {
  if (!importers.length) return h("p", { class: "muted" }, "Its agent knows of no importer.");
  return [
    table("Importers", [
      { title: "Importer", cell: (i) => principal(i.principal) },
      { title: "Node", cell: (i) => nodeLink(i.principal.node) },
      { title: "May", cell: (i) => (i.writable ? "Read and write" : "Read") },
      { title: "Through", cell: (i) => (i.mapped ? "Its own mapping" : "The agent") },
    ], importers, (i) => i.principal.node),
    importersOmitted > 0 && h("p", { class: "muted" }, `Another ${count(importersOmitted)} did not fit in the list.`),
  ];
}
