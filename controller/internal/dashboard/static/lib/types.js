// @ts-check
// The API's messages as JSON. proto/weft/v1 says what each field means.

/** @typedef {{id: number, name: string, labels: Record<string, string>, addresses: string[], incarnation: string, state: string, since: string | null, connected: boolean, reason: string}} FabricNode */
/** @typedef {{kind: string, via: string, address: string, reason: string}} Route */
/** @typedef {{nodeA: string, nodeB: string, epoch: string, state: string, since: string | null, reason: string, route: Route | null}} Session */
/** @typedef {{node: string, uid: number, gid: number, namespace: string, serviceAccount: string}} Principal */
/** @typedef {{node: string, kind: string, namespace: string, name: string, id: string, size: string, allow: string[], allowOmitted: number, owner: Principal | null, importers: number, revocation: string}} Entry */
/** @typedef {{principal: Principal, writable: boolean, mapped: boolean}} Importer */
/** @typedef {{node: string, incarnation: string, time: string, bytesSent: string, bytesReceived: string, localBytes: string, sessions: number, clients: number, refusals: string}} Traffic */

/**
 * @typedef {object} FabricEvent
 * @property {string} cursor
 * @property {string} time
 * @property {string} type
 * @property {string} node
 * @property {string} reason
 * @property {string} lost
 * @property {string} revision
 * @property {Entry | null} entry
 * @property {Principal | null} client
 * @property {{peer: string, epoch: string, route: Route | null} | null} session
 * @property {{actor: string, action: string, target: string, outcome: string, repeats: string} | null} audit
 * @property {{kind: string, peer: string, path: string, repeats: number} | null} trap
 */

/** @typedef {{severity: string, kind: string, node: string, peer: string, summary: string, remedy: string, since: string | null}} Problem */
/** @typedef {{enabledRevision: string, revision: string, phase: string, agents: number, lagging: number, reason: string}} Rollout */
/** @typedef {Record<"controllers" | "nodesUp" | "nodesDown" | "nodesDisabled" | "sessionsUp" | "sessionsRelayed" | "sessionsRdma" | "segments" | "endpoints" | "pathsUp" | "pathsDown", number> & {segmentBytes: string}} Counts */
/** @typedef {{fabric: string, version: string, time: string, caller: string, role: string, health: string, counts: Counts, problems: Problem[], problemsOmitted: number, rollout: Rollout | null}} Status */

/** @typedef {{name: string, id: number, labels: Record<string, string>, disabled: boolean, partitions: Record<string, string>, relay: boolean}} Member */
/** @typedef {{revision?: string, cookie: string, join: string, partitions: {name: string}[], members: Member[], removed: string[], links: {requireEncryption: boolean, rdma: string} | null}} Configuration */

/**
 * What a view's mount(root, context) is given. The view fills root, and is
 * unmounted when signal aborts.
 * @typedef {object} ViewContext
 * @property {AbortSignal} signal
 * @property {string} name What follows the view in the address: NAME in #/nodes/NAME.
 */

export {};
