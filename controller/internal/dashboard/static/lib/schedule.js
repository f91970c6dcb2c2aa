// @ts-check
// Timers that end with a signal, and work that stops while the tab is hidden.

/**
 * Resolves after ms, or as soon as signal aborts.
 * @param {number} ms
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
export function sleep(ms, signal) {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve();
    const timer = setTimeout(wake, ms);
    signal.addEventListener("abort", wake);
    function wake() {
      clearTimeout(timer);
      signal.removeEventListener("abort", wake);
      resolve();
    }
  });
}

/**
 * Starts work whenever the tab shows, and aborts it whenever it is hidden.
 * @param {AbortSignal} signal
 * @param {(shown: AbortSignal) => unknown} work
 */
export function whileVisible(signal, work) {
  let shown = new AbortController();
  const restart = () => {
    shown.abort();
    shown = new AbortController();
    if (!document.hidden && !signal.aborted) work(AbortSignal.any([signal, shown.signal]));
  };
  document.addEventListener("visibilitychange", restart, { signal });
  restart();
}

/**
 * Returns a function that ends the job that it last started and starts another.
 * @param {AbortSignal} signal
 * @param {(current: AbortSignal) => unknown} job
 */
export function restartable(signal, job) {
  let current = new AbortController();
  return () => {
    current.abort();
    current = new AbortController();
    job(AbortSignal.any([signal, current.signal]));
  };
}
