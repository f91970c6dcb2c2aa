// @ts-check
// What every view shares: the fabric's status, whether the controller answers,
// and the means to keep other data fresh.

/** @import { FabricNode, Status } from "./types.js" */
import { ApiError, Code, get, list } from "./api.js";
import { sleep, whileVisible } from "./schedule.js";
import { watchEvents } from "./watch.js";

export const MAX_NODES = 20_000;
const MIN_REST_MS = 500;
const RETRY_MS = 2000;
const STATUS_TIMEOUT_MS = 6000;

export const NODE_EVENTS = ["NODE_UP", "NODE_DOWN", "CONFIG"];
export const SESSION_EVENTS = [...NODE_EVENTS, "SESSION_UP", "SESSION_DOWN", "ROUTE", "GAP"];

export const store = {
  /** @type {"connecting" | "live" | "disconnected" | "signed-out"} */
  connection: "connecting",
  /** Why it is not live. */
  failure: "",
  /** @type {Status | null} */
  status: null,
  /** When the status came, by the browser's clock. */
  heardAt: 0,
};

/** Carries "change", "refresh", "refused", "watch-broken" and the name of each event type. */
const bus = new EventTarget();
const announce = (/** @type {string} */ name) => bus.dispatchEvent(new Event(name));

/** Whether to offer actions. The server decides whether they are allowed. */
export const isAdmin = () => store.status?.role === "admin";

/** The time by the controller's clock, in milliseconds. */
export const now = () => Date.now() + (store.status ? Date.parse(store.status.time) - store.heardAt : 0);

/** Has everything that is followed load again. */
export const refreshAll = () => announce("refresh");

/**
 * Calls draw now, and whenever the store has been refreshed.
 * @param {AbortSignal} signal
 * @param {() => void} draw
 */
export function onChange(signal, draw) {
  bus.addEventListener("change", draw, { signal });
  draw();
}

/**
 * Runs load now, after events of the given types and every so often, but never
 * twice at once nor while the tab is hidden. A slow load earns a longer rest.
 * @param {AbortSignal} signal
 * @param {object} when
 * @param {string[]} [when.events] Event types, such as "NODE_UP".
 * @param {number} [when.everyMs]
 * @param {(error: Error) => void} [when.failed] Called when load throws, which is then retried.
 * @param {(signal: AbortSignal) => Promise<void>} load
 */
export function follow(signal, { events = [], everyMs = 10_000, failed = console.warn }, load) {
  let stale = new AbortController();
  for (const name of ["refresh", ...events]) bus.addEventListener(name, () => stale.abort(), { signal });
  whileVisible(signal, async (shown) => {
    while (!shown.aborted) {
      stale = new AbortController();
      const began = performance.now();
      let waitMs = everyMs;
      try {
        await load(shown);
      } catch (error) {
        if (shown.aborted) return;
        failed(/** @type {Error} */ (error));
        waitMs = Math.min(everyMs, RETRY_MS);
      }
      const restMs = Math.min(waitMs, Math.max(MIN_REST_MS, 3 * (performance.now() - began)));
      await sleep(restMs, shown);
      await sleep(waitMs - restMs, AbortSignal.any([shown, stale.signal]));
    }
  });
}

/**
 * Calls show with all nodes, in order of name, now and as they change.
 * @param {AbortSignal} signal
 * @param {(nodes: FabricNode[]) => void} show
 * @param {(error: Error) => void} [failed]
 */
export function followNodes(signal, show, failed) {
  follow(signal, { events: NODE_EVENTS, everyMs: 5000, failed }, async (shown) => {
    show((await list("/v1/nodes", "nodes", {}, MAX_NODES, shown)).items);
  });
}

/**
 * Keeps the store fresh. Refused calls go into the audit trail, so a page that is
 * signed out asks again only when its user comes back to it.
 * @param {AbortSignal} signal
 */
export function connect(signal) {
  let running = new AbortController();
  const start = () => {
    running = new AbortController();
    poll(AbortSignal.any([signal, running.signal]));
  };
  bus.addEventListener("refused", () => running.abort(), { signal });
  addEventListener("focus", () => running.signal.aborted && start(), { signal });
  start();
}

/** @param {AbortSignal} signal */
function poll(signal) {
  const events = [...SESSION_EVENTS, "PUBLISH", "UNPUBLISH", "REVOKE", "TRAP", "watch-broken"];
  follow(signal, { events, everyMs: 2000, failed: lose }, async (shown) => {
    store.status = await get("/v1/status", {}, AbortSignal.any([shown, AbortSignal.timeout(STATUS_TIMEOUT_MS)]));
    const recovered = store.connection === "disconnected" || store.connection === "signed-out";
    Object.assign(store, { connection: "live", failure: "", heardAt: Date.now() });
    announce("change");
    if (recovered) refreshAll();
  });
  watchEvents(signal, {}, 1, {
    // What happened before the watch began has not been announced.
    listed: refreshAll,
    added(latest) {
      for (const type of new Set(latest.map((event) => event.type))) announce(type.replace("EVENT_TYPE_", ""));
    },
    broken: () => announce("watch-broken"),
  });
}

/** @param {Error} error */
function lose(error) {
  const refused = error instanceof ApiError && (error.code === Code.UNAUTHENTICATED || error.code === Code.PERMISSION_DENIED);
  store.connection = refused ? "signed-out" : "disconnected";
  store.failure = error.message;
  if (refused) {
    store.status = null;
    announce("refused");
  }
  announce("change");
}
