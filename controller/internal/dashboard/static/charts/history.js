// @ts-check
// Turns an agent's successive answers into rates.

/** @import { Principal, Route, Traffic } from "../lib/types.js" */
import { seconds } from "../lib/format.js";

/** @typedef {{peer: string, epoch: string, route: Route | null, bytesSent: string, bytesReceived: string, roundTrip: string | null, resumes: string}} PeerTraffic */
/** @typedef {{resource: string, used: string, limit: string, bytes: boolean}} ResourceUsage */
/** @typedef {{principal: Principal, resources: ResourceUsage[], refusals: string, lastRefusal: string}} ClientUsage */
/** @typedef {{traffic: Traffic, version: string, uptime: string, configRevision: string, peers: PeerTraffic[], peersOmitted: number, clients: ClientUsage[], clientsOmitted: number}} Inspection */

/**
 * @typedef {object} Sample Rates are in bytes a second, and NaN where unknown.
 * @property {number} at Milliseconds, by the browser's clock.
 * @property {number} sent
 * @property {number} received
 * @property {number} local
 * @property {number} median The round trip of the sessions, in seconds.
 * @property {number} slowest
 */

export const KEPT_MS = 300_000;
/** Answers further apart than this leave a gap in the plots. */
export const GAP_MS = 5000;

export class History {
  /** @type {Sample[]} */
  samples = [];
  /** @type {Inspection | undefined} */
  latest;
  /** @type {Inspection | undefined} The answer before, if a rate can be taken from it. */
  #before;

  /** @param {Inspection} answer */
  add(answer) {
    const last = this.latest?.traffic;
    // The controller repeats an answer that is under a second old.
    if (last?.time === answer.traffic.time) return;
    const elapsed = Date.parse(answer.traffic.time) - Date.parse(last?.time ?? "");
    this.#before = last?.incarnation === answer.traffic.incarnation && elapsed > 0 && elapsed < GAP_MS ? this.latest : undefined;
    this.latest = answer;

    const trips = answer.peers.map((peer) => seconds(peer.roundTrip)).filter(Number.isFinite).sort((a, b) => a - b);
    /** @param {"bytesSent" | "bytesReceived" | "localBytes"} field */
    const rate = (field) => this.#rate(answer.traffic[field], this.#before?.traffic[field]);
    const at = Date.now();
    this.samples = this.samples.filter((sample) => at - sample.at < KEPT_MS);
    this.samples.push({
      at, sent: rate("bytesSent"), received: rate("bytesReceived"), local: rate("localBytes"),
      median: trips[Math.floor((trips.length - 1) / 2)] ?? NaN, slowest: trips.at(-1) ?? NaN,
    });
  }

  /** Forgets the present, which is no longer known, and keeps the past. */
  lose() {
    this.latest = this.#before = undefined;
  }

  /**
   * @param {PeerTraffic | undefined} peer One of the latest answer's.
   * @param {"bytesSent" | "bytesReceived"} field
   */
  peerRate(peer, field) {
    return this.#rate(peer?.[field], this.#before?.peers.find((one) => one.peer === peer?.peer && one.epoch === peer.epoch)?.[field]);
  }

  /** @type {(now: string | undefined, before: string | undefined) => number} */
  #rate = (now, before) => {
    if (!now || !before || !this.latest || !this.#before) return NaN;
    return (1000 * Number(BigInt(now) - BigInt(before))) / (Date.parse(this.latest.traffic.time) - Date.parse(this.#before.traffic.time));
  };
}
