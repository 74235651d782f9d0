// Asks the dashboard's server, again and again.

/** Return the answer, which holds `error` if there is a message for the user instead. */
export async function ask(what, query) {
  try {
    const response = await fetch(`api/${what}?${new URLSearchParams(query)}`);
    return await response.json();
  } catch {
    return { error: "The dashboard does not answer. Run `qport dashboard` again." };
  }
}

/**
 * Run `refresh` again and again while the page is in view, and return a function that runs it now.
 * It rests `rest` times as long as it works, so that a large table's training keeps its speed.
 */
export function repeat(refresh, rest) {
  let timer, running, again;
  let lastWork = 0;
  async function run() {
    clearTimeout(timer);
    again = running;
    if (running) return;
    running = true;
    const began = performance.now();
    try {
      if (!document.hidden) await refresh();
    } finally {
      const work = performance.now() - began;
      // The shorter of two, so that one hiccup does not freeze the page.
      const pause = Math.max(1000, Math.min(rest * Math.min(work, lastWork), 30_000));
      timer = setTimeout(run, again ? 0 : pause);
      [running, lastWork] = [false, work];
    }
  }
  document.addEventListener("visibilitychange", run);
  return run;
}
