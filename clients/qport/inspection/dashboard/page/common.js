// What every part of the page uses. Names come from games, so they only ever become text nodes.

export const byId = (id) => document.getElementById(id);
export const control = (name) => document.querySelector(`form [name=${name}]`);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Return the nodes of a message that has `commands` in backticks. */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((part, place) => (place % 2 ? element("code", {}, part) : part));

export function number(value) {
  if (value === null || value === undefined) return "–";
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-4)) return value.toExponential(2);
  const digits = size >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return value.toLocaleString("en", digits);
}

export const percent = (share) => `${Math.round(100 * share)}%`;

/** Offer these [value, label] pairs, with this one chosen. */
export function offer(select, choices, chosen) {
  const offered = [...select.options].map((option) => [option.value, option.textContent]);
  // Rebuilding the list would close it under the user's pointer.
  if (JSON.stringify(offered) !== JSON.stringify(choices)) {
    select.replaceChildren(...choices.map(([value, label]) => new Option(label, value)));
  }
  if (select.value !== chosen) select.value = chosen;
}

// Plotly reads its labels as a subset of HTML.
export const plain = (text) => text.replace(/[&<>]/g, (letter) => `&#${letter.charCodeAt(0)};`);

export function plot(chart, traces, layout) {
  const font = { family: "system-ui, sans-serif", size: 11, color: "#5d6879" };
  const { clientWidth: width, clientHeight: height } = chart;
  const config = { displayModeBar: false, doubleClick: "autosize", showTips: false };
  Plotly.react(chart, traces, { font, width, height, showlegend: false, ...layout }, config);
}
