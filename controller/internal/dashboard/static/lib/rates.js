// @ts-check
// Each node's throughput, from the difference of two readings of its totals.

/** @import { Traffic } from "./types.js" */
import { list } from "./api.js";
import { MAX_NODES, follow } from "./store.js";

/**
 * A node's latest totals, and bytes a second once there are two readings.
 * @typedef {{totals: Traffic, rates?: {sent: number, received: number, local: number, all: number}}} Reading
 */

/**
 * Calls show with a reading of each node that answers.
 * @param {AbortSignal} signal
 * @param {(readings: Map<string, Reading>) => void} show
 * @param {(error: Error) => void} [failed]
 */
export function followRates(signal, show, failed) {
  /** @type {Map<string, Reading>} */
  let readings = new Map();
  follow(signal, { everyMs: 2000, failed }, async (shown) => {
    /** @type {{items: Traffic[]}} */
    const { items } = await list("/v1/traffic", "traffic", {}, MAX_NODES, shown);
    readings = new Map(items.map((totals) => [totals.node, advance(readings.get(totals.node), totals)]));
    show(readings);
  });
}

/**
 * @param {Reading | undefined} last
 * @param {Traffic} totals
 * @returns {Reading}
 */
function advance(last, totals) {
  if (last?.totals.incarnation !== totals.incarnation) return { totals };
  const seconds = (Date.parse(totals.time) - Date.parse(last.totals.time)) / 1000;
  if (seconds === 0) return last;
  if (seconds < 0) return { totals };
  /** @param {"bytesSent" | "bytesReceived" | "localBytes"} field */
  const per = (field) => Math.max(0, Number(BigInt(totals[field]) - BigInt(last.totals[field]))) / seconds;
  const [sent, received, local] = [per("bytesSent"), per("bytesReceived"), per("localBytes")];
  return { totals, rates: { sent, received, local, all: sent + received + local } };
}
