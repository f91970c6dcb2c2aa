// @ts-check
// Puts the page together, and mounts the view that the address names.

import { connectionBanner, gate } from "./frame/connection.js";
import { listenForKeys } from "./frame/keyboard.js";
import { resolve } from "./frame/routes.js";
import { sidebar } from "./frame/sidebar.js";
import { current } from "./lib/address.js";
import { toasts } from "./lib/dialog.js";
import { h, render } from "./lib/dom.js";
import { ago } from "./lib/format.js";
import { restartable } from "./lib/schedule.js";
import { connect, now, onChange, store } from "./lib/store.js";
import { empty } from "./lib/ui.js";

const forever = new AbortController().signal;
const main = h("main", { tabindex: -1 });
const banner = h("div", { class: "banner" });
const side = h("aside", { class: "sidebar" });
const skip = h("button", { class: "skip primary", onclick: () => main.focus() }, "Skip to content");
document.body.append(skip, side, h("div", { class: "content" }, banner, main), toasts);

let mounted = false;

const mountView = restartable(forever, (signal) => {
  const { view, name } = current();
  const route = resolve(view, name);
  const root = h("div", { class: "view" });
  main.replaceChildren(root);
  mounted = store.status !== null;
  main.dataset.view = mounted ? (route?.id ?? "missing") : "gate";
  if (!mounted) onChange(signal, () => render(root, gate()));
  else if (route) route.mount(root, { signal, name });
  else root.append(empty("There is no such page", h("a", { href: "#/" }, "Go to the overview")));
});

function drawFrame() {
  const { view, name } = current();
  document.title = [store.status && resolve(view, name)?.title, store.status?.fabric, "Weft"].filter(Boolean).join(" · ");
  document.body.dataset.connection = store.connection;
  render(side, ...sidebar());
  render(banner, connectionBanner());
}

function countAges() {
  if (document.hidden) return;
  for (const time of document.querySelectorAll("time.ago")) {
    render(time, ago(now() - Date.parse(time.getAttribute("datetime") ?? "")));
  }
}

addEventListener("hashchange", () => {
  drawFrame();
  mountView();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
});
mountView();
onChange(forever, () => {
  drawFrame();
  if (mounted !== (store.status !== null)) mountView();
});
setInterval(countAges, 1000);
listenForKeys();
connect(forever);
