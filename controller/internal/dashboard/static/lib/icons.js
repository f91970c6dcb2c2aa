// @ts-check
// Line icons on a grid of 20.

import { svg } from "./dom.js";

const RING = "M10 2.5a7.5 7.5 0 1 0 0 15a7.5 7.5 0 0 0 0-15z";
const PATHS = {
  weft: "M2 5.5c4 0 4 9 8 9s4-9 8-9M2 14.5c4 0 4-9 8-9s4 9 8 9",
  overview: "M2 10h3.5l2.5-6 4 12 2.5-6H18",
  topology: "M10 2.5a2 2 0 1 0 0 4a2 2 0 0 0 0-4zM4 13a2 2 0 1 0 0 4a2 2 0 0 0 0-4zM16 13a2 2 0 1 0 0 4a2 2 0 0 0 0-4zM9 6.3l-4 7M11 6.3l4 7M6 15h8",
  matrix: "M3 3h14v14H3zM3 7.7h14M3 12.3h14M7.7 3v14M12.3 3v14",
  nodes: "M3 3.5h14V9H3zM3 11h14v5.5H3zM6 6.25h.5M6 13.75h.5",
  sessions: "M3 7h14l-3.5-3.5M17 13H3l3.5 3.5",
  segments: "M10 2.5l7.5 4L10 10.5l-7.5-4zM2.5 10l7.5 4 7.5-4M2.5 13.5l7.5 4 7.5-4",
  events: "M7 5h10M7 10h10M7 15h10M3 5h.5M3 10h.5M3 15h.5",
  config: "M3 6h7M14 6h3M3 14h3M10 14h7M12 4a2 2 0 1 0 0 4a2 2 0 0 0 0-4zM8 12a2 2 0 1 0 0 4a2 2 0 0 0 0-4z",
  ok: `${RING}M6.8 10.2l2.2 2.2 4.2-4.6`,
  warn: "M10 3l8 13.5H2zM10 8.5v3.5M10 14.2v.1",
  bad: `${RING}M7.5 7.5l5 5M12.5 7.5l-5 5`,
  idle: `${RING}M7 10h6`,
  info: `${RING}M10 9.5v4M10 6.6v.1`,
  search: "M9 3.5a5.5 5.5 0 1 0 0 11a5.5 5.5 0 0 0 0-11zM13 13l4 4",
  theme: "M16.8 12A7.2 7.2 0 1 1 8 3.2a6.3 6.3 0 0 0 8.8 8.8z",
  keys: "M2.5 5h15v10h-15zM6 8.3h.1M10 8.3h.1M14 8.3h.1M7 12h6",
  leave: "M8 3.5H4v13h4M8.5 10H17M14 7l3 3-3 3",
  chevron: "M8 5l5 5-5 5",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
