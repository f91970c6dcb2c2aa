// @ts-check
// The page's address, #/VIEW/NAME?FILTERS, which holds all that a link to it needs.

export function current() {
  const [, view = "", name = "", query = ""] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { view, name, params: new URLSearchParams(query) };
}

/** @param {string} name */
export const param = (name) => current().params.get(name) ?? "";

/**
 * Changes a filter without mounting the view again. An empty value removes it.
 * @param {string} name
 * @param {string} value
 */
export function setParam(name, value) {
  const { params } = current();
  params.set(name, value);
  history.replaceState(null, "", href(location.hash.slice(2).split("?")[0], Object.fromEntries(params)));
}

/**
 * @param {string} view
 * @param {Record<string, string>} [filters]
 */
export function href(view, filters = {}) {
  const params = new URLSearchParams(Object.entries(filters).filter(([, value]) => value));
  return `#/${view}${params.size ? `?${params}` : ""}`;
}

/** @param {string} name */
export const nodeHref = (name) => href(`nodes/${encodeURIComponent(name)}`);
