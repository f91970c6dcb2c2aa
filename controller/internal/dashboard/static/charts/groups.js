// @ts-check
// Divides any number of nodes into few enough groups to draw. A group is a range
// of one label's values, or of names, so an address can hold it.

/** @import { FabricNode } from "../lib/types.js" */
import { natural } from "../lib/format.js";

/**
 * @typedef {object} Range
 * @property {string} key A label, or BY_NAME.
 * @property {string} first
 * @property {string} last
 */

/**
 * @typedef {object} Group
 * @property {string} title
 * @property {FabricNode[]} nodes In order of name.
 * @property {Range | undefined} range Undefined if it stands for one node.
 */

/** No label has this key. */
export const BY_NAME = " ";

/** The most groups, or single nodes, that are drawn at once. */
export const MAX_GROUPS = 32;

/** @type {(node: FabricNode, key: string) => string} */
function valueOf(node, key) {
  if (key === BY_NAME) return node.name;
  return Object.hasOwn(node.labels, key) ? node.labels[key] : "";
}

/** @type {(nodes: FabricNode[], ranges: Range[]) => FabricNode[]} */
export function within(nodes, ranges) {
  return nodes.filter((node) =>
    ranges.every(({ key, first, last }) => natural(first, valueOf(node, key)) <= 0 && natural(valueOf(node, key), last) <= 0),
  );
}

/** @type {(range: Range) => string} */
export function rangeTitle({ key, first, last }) {
  if (first === last) return first || `no ${key}`;
  return `${first || `no ${key}`} – ${last}`;
}

/**
 * @param {FabricNode[]} nodes
 * @returns {string[]} The labels that divide the nodes, those with the fewest values first.
 */
export function dividingLabels(nodes) {
  /** @type {Map<string, {values: Set<string>, holders: number}>} */
  const labels = new Map();
  for (const node of nodes) {
    for (const [key, value] of Object.entries(node.labels)) {
      const label = labels.get(key) ?? { values: new Set(), holders: 0 };
      label.values.add(value);
      label.holders++;
      labels.set(key, label);
    }
  }
  return [...labels]
    .map(([key, { values, holders }]) => ({ key, rare: holders * 2 < nodes.length, count: values.size + Number(holders < nodes.length) }))
    .filter(({ count }) => count > 1)
    .sort((a, b) => Number(a.rare) - Number(b.rare) || a.count - b.count || natural(a.key, b.key))
    .map(({ key }) => key);
}

/** @type {(node: FabricNode) => Group} */
export const single = (node) => ({ title: node.name, nodes: [node], range: undefined });

/**
 * @param {FabricNode[]} nodes In order of name.
 * @param {string} wanted The key to group by, if it divides them; otherwise one is picked when they are too many.
 * @returns {Group[]} At most MAX_GROUPS.
 */
export function divide(nodes, wanted) {
  const labels = dividingLabels(nodes);
  const chosen = labels.includes(wanted);
  if (!chosen && nodes.length <= MAX_GROUPS) return nodes.map(single);
  const key = chosen || wanted === BY_NAME ? wanted : (labels[0] ?? BY_NAME);
  const byValue = Map.groupBy(nodes, (node) => valueOf(node, key));
  const values = [...byValue.keys()].sort(natural);
  const step = Math.max(Math.ceil(values.length / MAX_GROUPS), key === BY_NAME ? MAX_GROUPS / 2 : 1);
  /** @type {Group[]} */
  const groups = [];
  for (let i = 0; i < values.length; i += step) {
    const run = values.slice(i, i + step);
    const range = { key, first: run[0], last: run[run.length - 1] };
    groups.push({ title: rangeTitle(range), range, nodes: run.flatMap((value) => byValue.get(value) ?? []) });
  }
  return groups;
}

/**
 * @param {Group[]} groups
 * @returns {Map<string, number>} The index of each node's group, by name.
 */
export const indexOf = (groups) => new Map(groups.flatMap((group, i) => group.nodes.map((node) => [node.name, i])));
