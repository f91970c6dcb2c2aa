// @ts-check
// The views, in the order of the sidebar.

/** @import { IconName } from "../lib/icons.js" */
/** @import { ViewContext } from "../lib/types.js" */

/** @typedef {(root: HTMLElement, context: ViewContext) => void} Mount */

/** @returns {Mount} */
const lazy = (/** @type {string} */ file) => (root, context) => import(`../views/${file}.js`).then((m) => m.mount(root, context));

/** @type {{id: IconName, path: string, title: string, key: string, mount: Mount}[]} */
export const ROUTES = [
  { id: "overview", path: "", title: "Overview", key: "o", mount: lazy("overview") },
  { id: "topology", path: "topology", title: "Topology", key: "t", mount: lazy("topology") },
  { id: "matrix", path: "matrix", title: "Reachability", key: "r", mount: lazy("matrix") },
  { id: "nodes", path: "nodes", title: "Nodes", key: "n", mount: lazy("nodes") },
  { id: "sessions", path: "sessions", title: "Sessions", key: "s", mount: lazy("sessions") },
  { id: "segments", path: "segments", title: "Segments", key: "m", mount: lazy("segments") },
  { id: "events", path: "events", title: "Events", key: "e", mount: lazy("events") },
  { id: "config", path: "config", title: "Configuration", key: "c", mount: lazy("config") },
];

/**
 * @param {string} view
 * @param {string} name
 * @returns {{id: string, title: string, mount: Mount} | undefined}
 */
export function resolve(view, name) {
  if (view === "nodes" && name) return { id: "node", title: name, mount: lazy("node") };
  return ROUTES.find((route) => route.path === view);
}
