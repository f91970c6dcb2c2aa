// @ts-check
// Joins sessions and sampled paths into one verdict for each direction of a pair.

/** @import { FabricNode, Session } from "../lib/types.js" */

/** @typedef {{from: string, to: string, address: string, via: string, up: boolean, roundTrip: string | null, error: string, since: string | null, measured: string | null}} PathStatus */

/** @typedef {"tcp" | "rdma" | "relay" | "down"} Kind */

/**
 * @typedef {object} Link What is known of the way from one node to another.
 * @property {string} from
 * @property {string} to
 * @property {PathStatus[]} paths The sampled paths in this direction.
 * @property {Session | undefined} session The pair's session, unless it has ended.
 * @property {Kind} kind
 * @property {number | undefined} seconds The best round trip of that kind.
 * @property {boolean} trouble Whether it is down or relayed, or has lost a path.
 */

/**
 * @typedef {object} Bundle Several links seen as one.
 * @property {Link[]} links
 * @property {Record<Kind, number>} counts
 * @property {Kind} kind The worst kind, or else the commonest.
 * @property {number | undefined} seconds The median round trip.
 * @property {number} troubled How many links are in trouble.
 */

/** @type {Record<Kind, string>} */
export const kindNames = { tcp: "TCP", rdma: "RDMA", relay: "Relayed", down: "Down" };

/** @type {Record<string, Kind | undefined>} */
const routeKinds = { ROUTE_KIND_TCP: "tcp", ROUTE_KIND_RDMA: "rdma", ROUTE_KIND_RELAY: "relay" };

/** @type {Kind[]} */
const bestFirst = ["rdma", "tcp", "relay"];

/** @param {FabricNode} node */
export const isUp = (node) => node.state === "NODE_STATE_UP";

/** @param {FabricNode} node */
export const isDown = (node) => node.state === "NODE_STATE_DOWN";

/**
 * @param {PathStatus} path
 * @returns {Kind} What the path is when it is up.
 */
export function pathKind(path) {
  if (path.via) return "relay";
  return path.address === "rdma" ? "rdma" : "tcp";
}

/**
 * @param {Link} link
 * @returns {Kind | undefined} Undefined if there is only a session that has no route yet.
 */
function judge({ paths, session }) {
  if (session?.state === "SESSION_STATE_UNREACHABLE") return "down";
  const route = routeKinds[session?.route?.kind ?? ""];
  const best = bestFirst.find((kind) => paths.some((path) => path.up && pathKind(path) === kind));
  // A direct session may run on a link that the other end dialled.
  if (paths.length > 0 && !best) return route === "relay" ? route : "down";
  return route ?? best;
}

/**
 * @param {Session[]} sessions
 * @param {PathStatus[]} paths
 * @returns {Link[]} Pairs with neither a session nor a sampled path are left out.
 */
export function joinLinks(sessions, paths) {
  /** @type {Map<string, Link>} */
  const links = new Map();
  /** @type {(from: string, to: string) => Link} */
  const between = (from, to) => {
    const key = `${from} ${to}`;
    const link = links.get(key) ?? { from, to, paths: [], session: undefined, kind: "down", seconds: undefined, trouble: false };
    links.set(key, link);
    return link;
  };
  for (const path of paths) between(path.from, path.to).paths.push(path);
  for (const session of sessions) {
    if (session.state === "SESSION_STATE_DOWN") continue;
    between(session.nodeA, session.nodeB).session = session;
    between(session.nodeB, session.nodeA).session = session;
  }
  return [...links.values()].flatMap((link) => {
    const kind = judge(link);
    if (!kind) return [];
    const times = link.paths.filter((path) => path.up && path.roundTrip && pathKind(path) === kind).map((path) => parseFloat(path.roundTrip ?? ""));
    const trouble = kind === "down" || kind === "relay" || link.paths.some((path) => !path.up);
    return [{ ...link, kind, trouble, seconds: times.length > 0 ? Math.min(...times) : undefined }];
  });
}

/**
 * @param {Link[]} links
 * @returns {Bundle}
 */
export function bundle(links) {
  const counts = { tcp: 0, rdma: 0, relay: 0, down: 0 };
  for (const link of links) counts[link.kind]++;
  const times = links.flatMap((link) => link.seconds ?? []).sort((a, b) => a - b);
  const usual = counts.rdma > counts.tcp ? "rdma" : "tcp";
  return {
    links,
    counts,
    kind: counts.down > 0 ? "down" : counts.relay > 0 ? "relay" : usual,
    seconds: times[Math.floor(times.length / 2)],
    troubled: links.filter((link) => link.trouble).length,
  };
}
