// @ts-check
// A line plot of the last minutes, which the pointer or the arrow keys read.

/** @import { Sample } from "./history.js" */
import { h, render, svg } from "../lib/dom.js";
import { clock, duration, rate } from "../lib/format.js";
import { GAP_MS, KEPT_MS } from "./history.js";

/** @typedef {{field: Exclude<keyof Sample, "at">, title: string}} Series */
/** @typedef {{format: (value: number) => string, base: number, least: number}} Unit least is the lowest top of the axis. */

/** @type {Unit} */
export const RATE = { format: rate, base: 1024, least: 1024 };
/** @type {Unit} */
export const TIME = { format: (value) => (value === 0 ? "0" : duration(value)), base: 1000, least: 1e-4 };

const HEIGHT = 190;
const MARGIN = { left: 78, right: 22, top: 14, bottom: 26 };
const STEPS = 4;
/** The spans of time that the axis grows through, and the seconds between their ticks. */
const SPANS = [[30, 10], [60, 15], [120, 30], [KEPT_MS / 1000, 60]];

/**
 * The least round step, in the unit's own multiples, of which STEPS reach most.
 * @param {number} most
 * @param {Unit} unit
 */
function stepFor(most, { base, least }) {
  const wanted = Math.max(most, least) / STEPS;
  const scale = base ** Math.floor(Math.log(wanted) / Math.log(base));
  return scale * ([1, 2, 5, 10, 25, 50, 100, base / 4, base / 2].find((step) => step * scale >= wanted) ?? base);
}

/**
 * @param {string} title
 * @param {Unit} unit
 * @param {Series[]} series At most three.
 * @param {AbortSignal} signal
 * @returns {{element: HTMLElement, show: (samples: Sample[], whyEmpty: string) => void}}
 */
export function plot(title, unit, series, signal) {
  /** @type {Sample[]} */
  let samples = [];
  let whyEmpty = "";
  /** @type {Sample | undefined} */
  let picked;
  /** @type {(at: number) => number} */
  let xOf = () => 0;

  const key = h("div", { class: "legend" });
  const area = h("div", { class: "plot", tabindex: 0, role: "img" });
  /** @param {Sample | undefined} sample */
  const pick = (sample) => {
    picked = sample;
    draw();
  };
  area.onpointermove = ({ clientX }) => {
    const x = clientX - area.getBoundingClientRect().left;
    pick(samples.toSorted((a, b) => Math.abs(xOf(a.at) - x) - Math.abs(xOf(b.at) - x))[0]);
  };
  area.onpointerleave = area.onblur = () => pick(undefined);
  area.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) pick(samples[picked ? Math.max(0, samples.indexOf(picked) + step) : samples.length - 1]);
  };
  const resizing = new ResizeObserver(draw);
  resizing.observe(area);
  signal.addEventListener("abort", () => resizing.disconnect());

  function draw() {
    const now = Date.now();
    const [right, bottom] = [Math.max(area.clientWidth, 200) - MARGIN.right, HEIGHT - MARGIN.bottom];
    const [span, tick] = SPANS.find(([length]) => now - (samples[0]?.at ?? now) <= length * 1000) ?? SPANS[SPANS.length - 1];
    const shown = samples.filter((sample) => now - sample.at <= span * 1000);
    const values = shown.flatMap((sample) => series.map(({ field }) => sample[field])).filter(Number.isFinite);
    const step = stepFor(Math.max(0, ...values), unit);
    xOf = (at) => right - ((now - at) / (span * 1000)) * (right - MARGIN.left);
    const yOf = (/** @type {number} */ value) => bottom - (value / (step * STEPS)) * (bottom - MARGIN.top);

    const read = picked ?? shown.findLast((sample) => now - sample.at < GAP_MS);
    const reading = (/** @type {Series} */ { field }) => (read && Number.isFinite(read[field]) ? unit.format(read[field]) : "–");
    area.ariaLabel = `${title}: ${series.map((one) => `${one.title} ${reading(one)}`).join(", ")}`;
    render(key, series.map((one, i) => h("span", {},
      svg("svg", { viewBox: "0 0 28 14", "aria-hidden": "true" }, svg("path", { class: `series s${i}`, d: "M2 7h24" })), one.title, h("strong", {}, reading(one)))));

    /** @param {Series} one */
    const trace = ({ field }) => shown.map((sample, i) => {
      if (!Number.isFinite(sample[field])) return "";
      const joined = i > 0 && Number.isFinite(shown[i - 1][field]) && sample.at - shown[i - 1].at < GAP_MS;
      return `${joined ? "L" : "M"}${xOf(sample.at)} ${yOf(sample[field])}${joined ? "" : "h0"}`;
    }).join("");
    render(area, svg("svg", { width: "100%", height: HEIGHT, "aria-hidden": "true" },
      Array.from({ length: STEPS + 1 }, (_, i) => svg("g", { transform: `translate(${MARGIN.left} ${yOf(i * step)})` },
        svg("path", { class: i === 0 ? "axis" : "grid", d: `M0 0H${right - MARGIN.left}` }), svg("text", { x: -8, y: 4, "text-anchor": "end" }, unit.format(i * step)))),
      Array.from({ length: span / tick + 1 }, (_, i) => svg("g", { transform: `translate(${xOf(now - i * tick * 1000)} ${bottom})` },
        svg("path", { class: "axis", d: "M0 0v4" }), svg("text", { y: 17, "text-anchor": "middle" }, i === 0 ? "now" : tick < 60 ? `−${i * tick} s` : `−${i} min`))),
      series.map((one, i) => svg("path", { key: one.field, class: `series s${i}`, d: trace(one) })),
      picked && svg("g", { key: "picked", transform: `translate(${xOf(picked.at)} 0)` },
        svg("path", { class: "axis", d: `M0 ${MARGIN.top}V${bottom}` }), svg("text", { y: 11, x: -2, "text-anchor": "end" }, clock(picked.at))),
      values.length === 0 && svg("text", { class: "why", x: (MARGIN.left + right) / 2, y: yOf(2.5 * step) + 4, "text-anchor": "middle" }, whyEmpty)));
  }

  return {
    element: h("section", { class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title)), area, h("footer", {}, key)),
    show(latest, why) {
      [samples, whyEmpty] = [latest, why];
      draw();
    },
  };
}
