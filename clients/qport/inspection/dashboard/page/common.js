// What every part of the page uses. Names come from games, so they only ever become text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function number(value) {
  if (value === null || value === undefined) return "–";
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-4)) return value.toExponential(2);
  const digits = size >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return value.toLocaleString("en", digits);
}

/** Offer these [value, label] pairs, and keep the user's choice if it is among them. */
export function offer(select, choices, fallback = choices[0]?.[0]) {
  const offered = [...select.options].map((option) => [option.value, option.textContent]);
  // Rebuilding the list would close it under the user's pointer.
  if (JSON.stringify(offered) === JSON.stringify(choices)) return;
  const kept = choices.some(([value]) => value === select.value) && offered.length;
  const chosen = kept ? select.value : fallback;
  select.replaceChildren(...choices.map(([value, label]) => new Option(label, value)));
  select.value = chosen;
}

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
