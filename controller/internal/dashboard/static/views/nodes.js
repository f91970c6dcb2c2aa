// @ts-check
// The members of the fabric. All are loaded, so that any column can filter or sort.

/** @import { Reading } from "../lib/rates.js" */
/** @import { FabricNode, ViewContext } from "../lib/types.js" */
import { nodeAction } from "../lib/actions.js";
import { param } from "../lib/address.js";
import { h, render } from "../lib/dom.js";
import { choiceFilter, matches, textFilter } from "../lib/filters.js";
import { count, natural, rate } from "../lib/format.js";
import { pageOf } from "../lib/listing.js";
import { followRates } from "../lib/rates.js";
import { followNodes, isAdmin } from "../lib/store.js";
import { chips, empty, failure, loading, message, nodeBadge, nodeLink, pageHeader, pairs, since, table } from "../lib/ui.js";

const LABELS_IN_ROW = 3;

/**
 * @param {HTMLElement} root
 * @param {ViewContext} context
 */
export function mount(root, { signal }) {
  /** @type {FabricNode[] | null} */
  let nodes = null;
  /** @type {Map<string, Reading>} */
  let readings = new Map();
  /** @type {Error | null} */
  let error = null;
  let page = 0;

  const body = h("div", { class: "card" }, loading());
  const restart = () => turn(0);
  root.append(
    pageHeader("Nodes", "Every host whose agent has joined."),
    h("div", { class: "toolbar", role: "search" },
      textFilter("q", "Name, label or address", restart),
      choiceFilter("state", "State", { "": "Any state", up: "Up", down: "Down", disabled: "Disabled" }, restart),
      choiceFilter("sort", "Order", { "": "Trouble first", name: "By name", traffic: "Busiest first" }, restart)),
    body);

  /** @param {number} to */
  function turn(to) {
    page = to;
    draw();
  }

  function draw() {
    render(body, error && failure(error), ...content());
  }

  function content() {
    if (!nodes) return [!error && loading()];
    if (!nodes.length) return [empty("No node has joined yet", "Make a token, and start an agent with it on each host.", "weft token create")];
    return pageOf(choose(nodes, readings), page, turn, (rows) => nodeTable(rows, readings));
  }

  followNodes(signal, (latest) => {
    nodes = latest.sort((a, b) => natural(a.name, b.name));
    error = null;
    draw();
  }, (thrown) => {
    error = thrown;
    draw();
  });
  followRates(signal, (latest) => {
    readings = latest;
    draw();
  });
}

/**
 * Filters and sorts as the address says.
 * @param {FabricNode[]} nodes
 * @param {Map<string, Reading>} readings
 */
function choose(nodes, readings) {
  const [text, state, sort] = [param("q"), param("state").toUpperCase(), param("sort")];
  /** @param {FabricNode} node */
  function weight(node) {
    if (sort === "name") return 0;
    if (sort === "traffic") return readings.get(node.name)?.rates?.all ?? -1;
    return node.state === "NODE_STATE_DOWN" ? 2 : Number(node.state === "NODE_STATE_UP" && !node.connected);
  }
  return nodes
    .filter((node) => node.state.endsWith(state) && matches(text, [node.name, ...node.addresses, ...pairs(node.labels)].join(" ")))
    .sort((a, b) => weight(b) - weight(a));
}

/** @param {FabricNode} node */
function someLabels({ labels }) {
  const all = pairs(labels);
  const rest = all.length - LABELS_IN_ROW;
  return [
    chips(all.slice(0, LABELS_IN_ROW)),
    rest > 0 && h("span", { class: "muted nowrap", title: all.join("\n") }, ` and ${count(rest)} more`),
  ];
}

/**
 * @param {FabricNode[]} nodes
 * @param {Map<string, Reading>} readings
 */
function nodeTable(nodes, readings) {
  /**
   * @param {string} title
   * @param {string} kind
   * @param {(reading: Reading) => string | undefined} figure
   */
  const measured = (title, kind, figure) => ({
    title,
    class: `num ${kind}`,
    cell(/** @type {FabricNode} */ node) {
      const reading = readings.get(node.name);
      return (reading && figure(reading)) ?? h("span", { class: "muted" }, "–");
    },
  });
  return table("Nodes", [
    { title: "Name", class: "nowrap", cell: (node) => [nodeLink(node.name), h("span", { class: "sub", title: node.addresses.join("\n") }, node.addresses[0])] },
    { title: "State", cell: nodeBadge },
    { title: "Since", class: "muted age", cell: (node) => since(node.since) },
    nodes.some((node) => pairs(node.labels).length) && { title: "Labels", class: "prose", cell: someLabels },
    measured("Sessions", "", ({ totals }) => count(totals.sessions)),
    measured("Clients", "", ({ totals }) => count(totals.clients)),
    measured("Sent", "rate", ({ rates }) => rates && rate(rates.sent)),
    measured("Received", "rate", ({ rates }) => rates && rate(rates.received)),
    measured("Same host", "rate", ({ rates }) => rates && rate(rates.local)),
    isAdmin() && { title: "Action", class: "num", cell: nodeAction },
  ], nodes, (node) => node.name, (node) => node.reason && h("span", { class: "sub" }, "Cause: ", message(node.reason)));
}
