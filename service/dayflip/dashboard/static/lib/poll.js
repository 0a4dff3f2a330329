// Keeping a page up to date.

export const PAUSE = 2000;

/** Days fall overdue with no write, so an answer is also fetched again every five minutes. */
export const stampOf = (experiment) => `${experiment.version} ${Math.floor(Date.now() / 300_000)}`;

export function notify(message) {
  const notice = document.querySelector("#notice");
  if (notice.textContent !== message) notice.textContent = message;
}

/**
 * Run `step` now and then every few seconds, one run at a time, and not while the tab is hidden.
 * The function returned asks for a run at once.
 */
export function poll(step, signal) {
  let timer, running, again, failed;

  async function run() {
    clearTimeout(timer);
    if (signal.aborted) return;
    again = running;
    if (running) return;
    running = true;
    const started = performance.now();
    try {
      await step();
      if (failed && !signal.aborted) notify("");
      failed = false;
    } catch (error) {
      if (!signal.aborted) notify(error.message);
      failed = true;
    }
    running = false;
    // A large experiment is asked less often, so that a watcher cannot keep the server busy.
    const pause = Math.min(Math.max(PAUSE, 3 * (performance.now() - started)), 30_000);
    if (again) run();
    else timer = setTimeout(runIfSeen, pause);
  }

  const runIfSeen = () => document.hidden || run();
  document.addEventListener("visibilitychange", runIfSeen, { signal });
  timer = setTimeout(run);
  return run;
}
