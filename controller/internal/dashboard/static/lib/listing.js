// @ts-check
// A live table that holds one page of a list at a time.

/** @import { Page } from "./api.js" */
/** @import { Child } from "./dom.js" */
import { param, setParam } from "./address.js";
import { ApiError, Code } from "./api.js";
import { h, render } from "./dom.js";
import { count } from "./format.js";
import { restartable } from "./schedule.js";
import { follow } from "./store.js";
import { disclosure, empty, failure, loading } from "./ui.js";

export const PAGE_SIZE = 50;

/**
 * @param {number} page From 0.
 * @param {number} shown
 * @param {number} total
 * @param {boolean} more
 * @param {(page: number) => void} turn
 */
function pager(page, shown, total, more, turn) {
  /**
   * A disabled button would drop the focus.
   * @param {string} text
   * @param {number} to
   * @param {boolean} able
   */
  const step = (text, to, able) => h("button", { class: "small", "aria-disabled": String(!able), onclick: () => able && turn(to) }, text);
  const first = page * PAGE_SIZE;
  return h("footer", {},
    h("span", {}, `${count(first + 1)}–${count(first + shown)} of ${count(total)}`),
    (page > 0 || more) && h("div", { class: "actions" }, step("Previous", page - 1, page > 0), step("Next", page + 1, more)));
}

export const noMatch = () => empty("Nothing matches", "Change or clear the filters.");

/** @param {Error} error */
const isBadFilter = (error) => error instanceof ApiError && error.code === Code.INVALID_ARGUMENT;

/** @param {Error} error Why a filtered list did not load. */
export function listFailure(error) {
  if (!isBadFilter(error)) return failure(error);
  return empty("A filter is not valid", "The name of a node or a namespace starts with a letter or a digit, and holds only those, dots, dashes and underscores.");
}

/**
 * One page of a list that is held whole.
 * @template T
 * @param {T[]} items
 * @param {number} wanted The page, or the last if there are fewer.
 * @param {(page: number) => void} turn
 * @param {(rows: T[]) => Child} table
 */
export function pageOf(items, wanted, turn, table) {
  if (!items.length) return [noMatch()];
  const last = Math.ceil(items.length / PAGE_SIZE) - 1;
  const page = Math.min(wanted, last);
  const rows = items.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE);
  return [table(rows), pager(page, rows.length, items.length, page < last, turn)];
}

/**
 * @template T
 * @param {AbortSignal} signal
 * @param {object} source
 * @param {string[]} source.events The types that change the list.
 * @param {(pageToken: string, signal: AbortSignal) => Promise<Page<T>>} source.load
 * @param {(items: T[]) => Child} source.table
 * @param {() => Child} source.empty
 */
export function listing(signal, source) {
  const element = h("div", { class: "card" }, loading());
  /** The token of each page up to the one that is wanted. */
  let tokens = [""];
  /** @type {(Page<T> & {number: number}) | null} */
  let page = null;
  /** @type {Error | null} */
  let error = null;

  const reload = restartable(signal, (current) =>
    follow(current, { events: source.events, everyMs: 5000, failed }, async (shown) => {
      const loaded = await source.load(tokens.at(-1) ?? "", shown);
      if (shown.aborted) return;
      if (!loaded.items.length && tokens.length > 1) return turn(tokens.length - 2);
      page = { ...loaded, number: tokens.length - 1 };
      error = null;
      draw();
    }));

  /** @param {Error} thrown */
  function failed(thrown) {
    error = thrown;
    if (isBadFilter(thrown)) page = null;
    draw();
  }

  /** @param {number} number */
  function turn(number) {
    tokens = [...tokens.slice(0, (page?.number ?? 0) + 1), page?.nextPageToken ?? ""].slice(0, number + 1);
    reload();
  }

  function draw() {
    const content = page?.items.length
      ? [source.table(page.items), pager(page.number, page.items.length, page.totalSize, page.nextPageToken !== "", turn)]
      : [page && source.empty()];
    render(element, error && listFailure(error), ...content);
  }

  reload();
  return { element, draw, restart: () => turn(0) };
}

/**
 * The live detail of the one row that is open. The address says which.
 * @template T
 * @param {AbortSignal} signal
 * @param {object} source
 * @param {string[]} source.events
 * @param {(key: string, signal: AbortSignal) => Promise<T>} source.load
 * @param {(detail: T) => Child} source.show
 * @param {() => void} redraw Draws the table.
 */
export function rowDetail(signal, source, redraw) {
  /** @type {() => Child} */
  let content = loading;
  /** @param {() => Child} next */
  const set = (next) => {
    content = next;
    redraw();
  };
  const reload = restartable(signal, (current) => {
    const key = param("open");
    if (!key) return;
    follow(current, { events: source.events, everyMs: 5000, failed: (error) => set(() => failure(error)) }, async (shown) => {
      const detail = await source.load(key, shown);
      if (!shown.aborted) set(() => source.show(detail));
    });
  });
  const isOpen = (/** @type {string} */ key) => param("open") === key;
  reload();
  return {
    isOpen,
    content: () => content(),
    /**
     * @param {string} key
     * @param {string} text
     */
    toggle: (key, text) => disclosure(text, isOpen(key), () => {
      setParam("open", isOpen(key) ? "" : key);
      set(loading);
      reload();
    }),
  };
}
