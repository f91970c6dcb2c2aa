// @ts-check
// The views, in the order of the sidebar.

/** @import { IconName } from "../lib/icons.js" */
/** @import { ViewContext } from "../lib/types.js" */
import { mount as config } from "../views/config.js";
import { mount as events } from "../views/events.js";
import { mount as matrix } from "../views/matrix.js";
import { mount as node } from "../views/node.js";
import { mount as nodes } from "../views/nodes.js";
import { mount as overview } from "../views/overview.js";
import { mount as segments } from "../views/segments.js";
import { mount as sessions } from "../views/sessions.js";
import { mount as topology } from "../views/topology.js";

/** @typedef {(root: HTMLElement, context: ViewContext) => void} Mount */

/** @type {{id: IconName, path: string, title: string, key: string, mount: Mount}[]} */
export const ROUTES = [
  { id: "overview", path: "", title: "Overview", key: "o", mount: overview },
  { id: "topology", path: "topology", title: "Topology", key: "t", mount: topology },
  { id: "matrix", path: "matrix", title: "Reachability", key: "r", mount: matrix },
  { id: "nodes", path: "nodes", title: "Nodes", key: "n", mount: nodes },
  { id: "sessions", path: "sessions", title: "Sessions", key: "s", mount: sessions },
  { id: "segments", path: "segments", title: "Segments", key: "m", mount: segments },
  { id: "events", path: "events", title: "Events", key: "e", mount: events },
  { id: "config", path: "config", title: "Configuration", key: "c", mount: config },
];

/**
 * @param {string} view
 * @param {string} name
 * @returns {{id: string, title: string, mount: Mount} | undefined}
 */
export function resolve(view, name) {
  if (view === "nodes" && name) return { id: "node", title: name, mount: node };
  return ROUTES.find((route) => route.path === view);
}
