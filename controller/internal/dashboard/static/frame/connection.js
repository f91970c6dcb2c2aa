// @ts-check
// What the page says when it has no data, or old data.

import { h } from "../lib/dom.js";
import { capitalize } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { store } from "../lib/store.js";
import { badge, empty, loading, since } from "../lib/ui.js";

export function connectionBadge() {
  switch (store.connection) {
    case "live": return badge("ok", "Live");
    case "connecting": return badge("idle", "Connecting");
    case "signed-out": return badge("idle", "Signed out");
    case "disconnected": return badge("bad", "Disconnected");
  }
}

/** Stands above a view whose data has stopped coming. */
export function connectionBanner() {
  if (store.connection !== "disconnected" || !store.status) return false;
  return h("p", { class: "notice warn", id: "stale" }, icon("warn"),
    h("span", {},
      h("strong", { role: "alert" }, "Disconnected. "), "This page was last updated ", since(store.status.time),
      ", and resumes by itself. ", capitalize(store.failure)));
}

/** Stands in place of a view until there is a status. */
export function gate() {
  if (store.connection === "connecting") return loading();
  const advice = store.connection === "signed-out"
    ? empty("Sign in to see this fabric", "Run this with an admin’s or a viewer’s credentials, and open the link that it prints.", "weft dashboard")
    : empty("Cannot read the fabric", `${capitalize(store.failure)} This page keeps trying. To look for the cause, run:`, "weft doctor");
  return h("section", { class: "card gate" }, icon("weft"), advice);
}
