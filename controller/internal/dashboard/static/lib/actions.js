// @ts-check
// What an admin can do. Each function returns a button, or false for a viewer.

/** @import { Entry, FabricNode } from "./types.js" */
import { path, post } from "./api.js";
import { openDialog, toast } from "./dialog.js";
import { h, render } from "./dom.js";
import { plural } from "./format.js";
import { isAdmin, refreshAll } from "./store.js";
import { failure } from "./ui.js";

/**
 * @typedef {object} Action
 * @property {string} id
 * @property {string} verb
 * @property {string} target
 * @property {string} consequence
 * @property {boolean} [harmless]
 * @property {() => Promise<string>} run Resolves to a report of what was done.
 */

/** @param {Pick<FabricNode, "name" | "state">} node */
export function nodeAction({ name, state }) {
  if (state === "NODE_STATE_DISABLED") {
    return button({
      id: "enable-node", verb: "Enable", target: `node ${name}`, harmless: true,
      consequence: "Its agent may join the fabric again, and other nodes may start sessions with it. This makes a new revision of the configuration.",
      run: () => post("/v1/config:change", { enableNode: name }).then(() => `Enabled ${name}.`),
    });
  }
  return button({
    id: "disable-node", verb: "Disable", target: `node ${name}`,
    consequence: "All of its sessions end, and no other node reaches its segments or endpoints until you enable it. This makes a new revision of the configuration.",
    run: () => post("/v1/config:change", { disableNode: name }).then(() => `Disabled ${name}.`),
  });
}

/**
 * @param {string} a
 * @param {string} b
 */
export function endSessionAction(a, b) {
  return button({
    id: "end-session", verb: "End", target: `the session of ${a} and ${b}`,
    consequence: "Channels and imports between the two nodes fail, as do operations under way. The pair’s next use starts a session with a higher epoch.",
    run: () => post(path`/v1/sessions/${a}/${b}:end`).then(() => `Ended the session of ${a} and ${b}.`),
  });
}

/** @param {Entry} entry */
export function revokeAction({ node, namespace, name, id, importers }) {
  const full = `${node}/${namespace}/${name}`;
  return button({
    id: "revoke-segment", verb: "Revoke", target: `segment ${full}`,
    consequence: `Its importers lose access, and nobody can import it again. It has ${plural(importers, "import")} now. This cannot be undone.`,
    // The id spares a newer segment that has taken the name meanwhile.
    run: () => post(path`/v1/segments/${node}/${namespace}/${name}:revoke`, { id }).then((/** @type {{revocation: string}} */ { revocation }) =>
      revocation === "REVOCATION_DONE" ? `Revoked ${full}.` : `Revoking ${full}. A process on ${node} may keep it mapped until its owner has moved it.`),
  });
}

/** @param {Action} action */
function button(action) {
  const props = { class: "small", "data-action": action.id, "aria-label": `${action.verb} ${action.target}`, onclick: () => confirm(action) };
  return isAdmin() && h("button", props, action.verb);
}

/** @param {Action} action */
function confirm({ verb, target, consequence, harmless, run }) {
  const problem = h("div");
  const cancel = h("button", { value: "cancel", autofocus: true, onclick: () => dialog.close() }, "Cancel");
  const proceed = h("button", { value: "confirm", class: harmless ? "primary" : "danger", onclick: act }, verb);
  const dialog = openDialog(`${verb} ${target}?`, h("p", {}, consequence), problem, h("footer", {}, cancel, proceed));

  async function act() {
    render(problem);
    // A request that has begun goes on without the dialog.
    render(cancel, "Close");
    render(proceed, "Working…");
    proceed.disabled = true;
    cancel.focus();
    try {
      toast("ok", await run());
      dialog.close();
    } catch (thrown) {
      const error = /** @type {Error} */ (thrown);
      if (!dialog.open) toast("bad", `Could not ${verb.toLowerCase()} ${target}: ${error.message}`);
      render(problem, failure(error));
      render(proceed, verb);
      proceed.disabled = false;
    }
    refreshAll();
  }
}
