// @ts-check
// The wordmark, the navigation and who is signed in.

import { current, href } from "../lib/address.js";
import { post } from "../lib/api.js";
import { toast } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { refreshAll, store } from "../lib/store.js";
import { connectionBadge } from "./connection.js";
import { showKeys, switchTheme } from "./keyboard.js";
import { ROUTES } from "./routes.js";

export function sidebar() {
  const { status } = store;
  const problems = status ? status.problems.length + status.problemsOmitted : 0;
  const tone = status?.health === "SEVERITY_CRITICAL" ? "bad" : "warn";
  const links = ROUTES.map((route) =>
    h("a", { href: href(route.path), "aria-current": route.path === current().view && "page" },
      icon(route.id), route.title,
      route.id === "overview" && problems > 0 &&
        h("span", { class: `count ${tone}` }, count(problems), h("span", { class: "visually-hidden" }, " problems"))));
  return [
    h("a", { class: "wordmark", href: "#/" }, icon("weft"), h("strong", {}, "Weft"), h("span", { class: "muted" }, status?.fabric)),
    h("nav", { "aria-label": "Views" }, links),
    h("footer", {},
      h("div", { id: "connection", role: "status" }, connectionBadge()),
      status && h("p", { id: "caller" }, h("strong", {}, status.caller), h("span", { class: "muted" }, status.role === "admin" ? "Admin" : "Viewer, read only")),
      h("div", { class: "tools", key: "tools" },
        tool("theme", "theme", "Switch between light and dark", switchTheme),
        tool("keys", "keys", "Keyboard shortcuts", showKeys),
        status && tool("sign-out", "leave", "Sign out", signOut))),
  ];
}

/**
 * @param {string} id
 * @param {import("../lib/icons.js").IconName} picture
 * @param {string} label
 * @param {() => unknown} onclick
 */
function tool(id, picture, label, onclick) {
  return h("button", { id, class: "quiet", title: label, "aria-label": label, onclick }, icon(picture));
}

function signOut() {
  post("/sign-out").then(refreshAll, (error) => toast("bad", `You are still signed in. ${error.message}`));
}
