// @ts-check
// The history, newest first, growing as things happen.

/** @import { FabricEvent, ViewContext } from "../lib/types.js" */
import { param } from "../lib/address.js";
import { list } from "../lib/api.js";
import { toast } from "../lib/dialog.js";
import { h, render } from "../lib/dom.js";
import { eventList, eventText } from "../lib/events.js";
import { choiceFilter, matches, textFilter } from "../lib/filters.js";
import { count, plural } from "../lib/format.js";
import { listFailure, noMatch } from "../lib/listing.js";
import { restartable, sleep } from "../lib/schedule.js";
import { empty, loading, pageHeader } from "../lib/ui.js";
import { watchEvents } from "../lib/watch.js";

const FETCHED = 500;
const MAX_HELD = 5000;
const ROWS = 100;
const DRAW_EVERY_MS = 250;

/** @type {Record<string, [string, string[]]>} The words for each choice, and its types. */
const TYPES = {
  "": ["Any type", []],
  node: ["Nodes up and down", ["NODE_UP", "NODE_DOWN"]],
  session: ["Sessions and routes", ["SESSION_UP", "SESSION_DOWN", "ROUTE"]],
  trap: ["Traps", ["TRAP"]],
  publish: ["Publishing and revoking", ["PUBLISH", "UNPUBLISH", "REVOKE"]],
  connect: ["Connecting and leaving", ["CONNECT", "DISCONNECT"]],
  config: ["Configuration", ["CONFIG"]],
  audit: ["Audit", ["AUDIT"]],
  gap: ["Gaps", ["GAP"]],
};

/** @typedef {{events: FabricEvent[], hasOlder: boolean}} Stretch Part of the history, newest first. */

const serverFilter = () => ({ node: param("node"), types: TYPES[param("type")]?.[1].map((type) => `EVENT_TYPE_${type}`) });

/**
 * @param {HTMLElement} root
 * @param {ViewContext} context
 */
export function mount(root, { signal }) {
  /** @type {Stretch | null} */
  let held = null;
  /** @type {Stretch | null} What was held when the stream was paused. */
  let frozen = null;
  /** @type {Error | null} */
  let error = null;
  let missed = 0;
  let rows = ROWS;
  let drawDue = false;

  const watch = restartable(signal, (current) => {
    held = frozen = error = null;
    rows = ROWS;
    watchEvents(current, serverFilter(), FETCHED, {
      listed(events, olderToken) {
        held = { events, hasOlder: olderToken !== "" };
        error = null;
        draw();
      },
      added(events) {
        const all = [...events, ...(held?.events ?? [])];
        held = { events: all.slice(0, MAX_HELD), hasOlder: held?.hasOlder || all.length > MAX_HELD };
        missed += events.length;
        drawSoon();
      },
      broken(thrown) {
        // A stream that has begun resumes, and the frame says if it cannot.
        if (!held) error = thrown;
        draw();
      },
    });
  });

  const body = h("div", { class: "card" }, loading());
  const controls = h("div", { class: "actions end" });
  root.append(
    pageHeader("Events", "What has happened in the fabric, newest first."),
    h("div", { class: "toolbar", role: "search" },
      textFilter("q", "Text", draw),
      textFilter("node", "Node’s full name", watch),
      choiceFilter("type", "Type", Object.fromEntries(Object.entries(TYPES).map(([value, [text]]) => [value, text])), watch),
      controls),
    body);
  watch();

  async function drawSoon() {
    if (drawDue) return;
    drawDue = true;
    await sleep(DRAW_EVERY_MS, signal);
    drawDue = false;
    draw();
  }

  function draw() {
    render(controls,
      h("span", { class: "muted" }, frozen && `Paused, with ${plural(missed, "new event")}`),
      h("button", { id: "pause", onclick: togglePause }, frozen ? "Resume" : "Pause"));
    const stretch = frozen ?? held;
    render(body, error && listFailure(error), ...(stretch ? content(stretch) : [!error && loading()]));
  }

  /** @param {Stretch} stretch */
  function content({ events, hasOlder }) {
    if (!events.length && !hasOlder) {
      return [param("node") || param("type") ? noMatch() : empty("Nothing has happened yet", "Events appear here as they come.", "weft segment export hosts --file /etc/hosts")];
    }
    const text = param("q");
    const found = text ? events.filter((event) => matches(text, eventText(event))) : events;
    const hidden = found.length > rows;
    const full = events.length >= MAX_HELD;
    return [
      found.length ? eventList(found.slice(0, rows)) : noMatch(),
      h("footer", {},
        h("span", {}, `${count(Math.min(rows, found.length))} shown of ${hasOlder ? "the latest " : ""}${plural(events.length, "event")}`,
          full && !hidden && ". For older ones, choose a node or a type, or run “weft events”."),
        (hidden || (hasOlder && !full)) && h("button", { class: "small", onclick: () => showOlder(hidden) }, "Show older")),
    ];
  }

  function togglePause() {
    frozen = frozen ? null : held;
    missed = 0;
    rows = frozen ? rows : ROWS;
    draw();
  }

  /**
   * Pauses too, or new events would push the older ones out of sight.
   * @param {boolean} alreadyHeld
   */
  async function showOlder(alreadyHeld) {
    if (!frozen) togglePause();
    const base = frozen;
    rows += ROWS;
    if (base && !alreadyHeld) {
      try {
        /** @type {import("../lib/api.js").Page<FabricEvent>} */
        const older = await list("/v1/events", "events", { ...serverFilter(), newestFirst: true, pageToken: base.events.at(-1)?.cursor }, FETCHED, signal);
        if (frozen === base) frozen = { events: [...base.events, ...older.items], hasOlder: older.nextPageToken !== "" };
      } catch (thrown) {
        if (!signal.aborted) toast("bad", /** @type {Error} */ (thrown).message);
      }
    }
    draw();
  }
}
