// @ts-check
// Calls the controller's REST API.

/** @typedef {Record<string, string | number | boolean | string[] | null | undefined>} Query */
/**
 * @template T
 * @typedef {{items: T[], nextPageToken: string, totalSize: number}} Page
 */

const READ_TIMEOUT_MS = 15_000;
const MAX_PAGES = 200;

/** gRPC status codes. UNREACHABLE is ours: no answer came from a controller. */
export const Code = { UNREACHABLE: -1, INVALID_ARGUMENT: 3, NOT_FOUND: 5, PERMISSION_DENIED: 7, UNAVAILABLE: 14, UNAUTHENTICATED: 16 };

export class ApiError extends Error {
  /**
   * @param {number} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/**
 * A template tag that escapes each value as one path segment.
 * @param {TemplateStringsArray} parts
 * @param {...string} values
 */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/**
 * @template T
 * @param {string} route
 * @param {Query} [query] Empty values are left out.
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export async function get(route, query = {}, signal) {
  const timeout = AbortSignal.timeout(READ_TIMEOUT_MS);
  const response = await send(route, query, { signal: signal ? AbortSignal.any([signal, timeout]) : timeout });
  return response.json();
}

/**
 * @template T
 * @param {string} route
 * @param {object} [body]
 * @returns {Promise<T>}
 */
export async function post(route, body = {}) {
  const response = await send(route, {}, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
  const text = await response.text();
  return JSON.parse(text || "{}");
}

/**
 * Reads up to limit items. A page from the server may be short, even empty,
 * without being the last.
 * @template T
 * @param {string} route
 * @param {string} field The response's list, such as "nodes".
 * @param {Query} query
 * @param {number} limit
 * @param {AbortSignal} [signal]
 * @returns {Promise<Page<T>>}
 */
export async function list(route, field, query, limit, signal) {
  /** @type {T[]} */
  const items = [];
  let pageToken = String(query.pageToken ?? "");
  let totalSize = 0;
  for (let pages = 0; pages < MAX_PAGES && items.length < limit; pages++) {
    /** @type {Record<string, T[]> & {nextPageToken: string, totalSize?: number}} */
    const page = await get(route, { ...query, pageToken, pageSize: Math.min(1000, limit - items.length) }, signal);
    items.push(...page[field]);
    pageToken = page.nextPageToken;
    totalSize = page.totalSize ?? items.length;
    if (!pageToken) break;
  }
  return { items, nextPageToken: pageToken, totalSize };
}

/**
 * Yields the messages of a stream until it ends.
 * @template T
 * @param {string} route
 * @param {Query} query
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<T>}
 */
export async function* stream(route, query, signal) {
  const response = await send(route, query, { signal });
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (partial + chunk.value).split("\n");
    partial = lines.pop() ?? "";
    for (const line of lines.filter(Boolean)) {
      const { result, error } = JSON.parse(line);
      if (error) throw new ApiError(error.code, error.message);
      yield result;
    }
  }
}

/**
 * @param {string} route
 * @param {Query} query
 * @param {RequestInit} init
 */
async function send(route, query, init) {
  const url = new URL(route, location.origin);
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) if (value) url.searchParams.append(name, String(value));
  }
  const response = await fetch(url, { ...init, cache: "no-store" }).catch(() => {
    throw new ApiError(Code.UNREACHABLE, "The controller does not answer.");
  });
  if (response.ok) return response;
  // A proxy's refusal is not JSON, and a stream's comes wrapped.
  const body = await response.json().catch(() => ({}));
  const { code = Code.UNREACHABLE, message = `The server answered with HTTP status ${response.status}.` } = body.error ?? body;
  throw new ApiError(response.status === 401 ? Code.UNAUTHENTICATED : code, message);
}
