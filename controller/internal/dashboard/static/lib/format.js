// @ts-check
// Turns the API's values into words. 64-bit integers arrive as strings.

/** @import { Principal, Route } from "./types.js" */

const grouped = new Intl.NumberFormat("en");
const threeDigits = (/** @type {number} */ n) => String(n >= 100 ? Math.round(n) : Number(n.toPrecision(3)));

/** @param {number | string} n */
export const count = (n) => grouped.format(Number(n));

/**
 * "1 node", "2 nodes".
 * @param {number | string} n
 * @param {string} noun
 */
export const plural = (n, noun) => `${count(n)} ${noun}${Number(n) === 1 ? "" : "s"}`;

/** @param {number | string} amount */
export function bytes(amount) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let n = Number(amount);
  let unit = 0;
  for (; n >= 1024; unit++) n /= 1024;
  return `${unit ? threeDigits(n) : Math.round(n)} ${units[unit]}`;
}

/** @param {number} bytesPerSecond */
export const rate = (bytesPerSecond) => `${bytes(bytesPerSecond)}/s`;

/**
 * The seconds in a protobuf duration such as "0.000120s"; NaN if it is unset.
 * @param {string | null | undefined} text
 */
export const seconds = (text) => parseFloat(text ?? "");

/**
 * "120 µs", "4.5 ms", "12 s", "3 min", "5 h", "2 d".
 * @param {number} s Seconds.
 */
export function duration(s) {
  if (Number.isNaN(s)) return "–";
  if (s < 1e-3) return `${threeDigits(s * 1e6)} µs`;
  if (s < 1) return `${threeDigits(s * 1e3)} ms`;
  if (s < 60) return `${threeDigits(s)} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min`;
  return s < 2 * 86400 ? `${Math.floor(s / 3600)} h` : `${Math.floor(s / 86400)} d`;
}

/** @param {number} ms How long ago. */
export const ago = (ms) => (ms < 1000 ? "just now" : `${duration(Math.floor(ms / 1000))} ago`);

const timeOfDay = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const dayOfYear = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });

/**
 * The local time, with the day unless it is today.
 * @param {string | number} time
 */
export function clock(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return `${today ? "" : `${dayOfYear.format(date)}, `}${timeOfDay.format(date)}`;
}

/** @param {string} text */
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/**
 * The words of an enum's value, whose type has a name of two words:
 * "CONFIG_PHASE_ROLLED_BACK" gives "Rolled back".
 * @param {string} value
 */
export const words = (value) => capitalize(value.split("_").slice(2).join(" ").toLowerCase());

/** @param {Route | null | undefined} r */
export function route(r) {
  if (r?.kind === "ROUTE_KIND_RELAY") return `Relay via ${r.via}`;
  if (r?.kind === "ROUTE_KIND_RDMA") return "RDMA";
  return r?.kind === "ROUTE_KIND_TCP" ? "TCP" : "No link";
}

/** @param {Principal | null | undefined} p */
export function principal(p) {
  if (!p) return "unknown";
  return p.serviceAccount ? `${p.namespace}/${p.serviceAccount}` : `uid ${p.uid}`;
}

const collator = new Intl.Collator("en", { numeric: true });

/**
 * Puts n2 before n10, and tells apart what a collator holds equal, such as n1 and n01.
 * @type {(a: string, b: string) => number}
 */
export const natural = (a, b) => collator.compare(a, b) || Number(a > b) - Number(a < b);
