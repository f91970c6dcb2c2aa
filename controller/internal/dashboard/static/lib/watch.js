// @ts-check
// Follows the fabric's history.

/** @import { Query } from "./api.js" */
/** @import { FabricEvent } from "./types.js" */
import { ApiError, Code, get, stream } from "./api.js";
import { sleep, whileVisible } from "./schedule.js";

const FIRST_RETRY_MS = 500;
const LAST_RETRY_MS = 5000;
/** A dead connection looks like a quiet fabric, so no stream is trusted for longer. */
const RENEW_MS = 60_000;

/**
 * Lists the latest events and then streams new ones. A broken stream resumes
 * at its cursor. If the server refuses that, or the tab was hidden, the list
 * is read afresh.
 * @param {AbortSignal} signal
 * @param {Query} filter
 * @param {number} backlog How many events to list.
 * @param {object} on Events come newest first.
 * @param {(events: FabricEvent[], olderToken: string) => void} on.listed
 * @param {(events: FabricEvent[]) => void} on.added
 * @param {(error: Error) => void} on.broken
 */
export function watchEvents(signal, filter, backlog, on) {
  whileVisible(signal, async (shown) => {
    /** @type {string | null} */
    let cursor = null;
    let retryMs = FIRST_RETRY_MS;
    while (!shown.aborted) {
      const renewal = AbortSignal.timeout(RENEW_MS);
      try {
        if (cursor === null) {
          /** @type {{events: FabricEvent[], cursor: string, nextPageToken: string}} */
          const page = await get("/v1/events", { ...filter, newestFirst: true, pageSize: backlog }, shown);
          cursor = page.cursor;
          on.listed(page.events, page.nextPageToken);
        }
        /** @type {AsyncGenerator<{events: FabricEvent[], cursor: string}>} */
        const batches = stream("/v1/events:watch", { ...filter, cursor }, AbortSignal.any([shown, renewal]));
        for await (const batch of batches) {
          retryMs = FIRST_RETRY_MS;
          cursor = batch.cursor;
          if (batch.events.length) on.added(batch.events.toReversed());
        }
      } catch (error) {
        if (shown.aborted) return;
        if (renewal.aborted) continue;
        if (error instanceof ApiError && error.code !== Code.UNREACHABLE && error.code !== Code.UNAVAILABLE) cursor = null;
        on.broken(/** @type {Error} */ (error));
      }
      await sleep(retryMs * (0.5 + Math.random() / 2), shown);
      retryMs = Math.min(2 * retryMs, LAST_RETRY_MS);
    }
  });
}
