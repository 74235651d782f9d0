// Draws the learning curves and the two maps.

import { byId, element, number } from "./common.js";

const COLOURS = [
  "#8fb8ed",
  "#f6b26b",
  "#93d3a2",
  "#ee9a9a",
  "#c3a6e8",
  "#f3e18a",
  "#86d6dc",
  "#f2b3dc",
  "#c9b29b",
  "#c5cbd6",
  "#c6e07f",
  "#9aa2e8",
];
const CONFIG = { displayModeBar: false, responsive: true };
const FONT = { family: "system-ui, sans-serif", size: 11, color: "#657084" };
const TIE = "#e2e5ec";
const MOST_TIED = 4;
const MOST_TICKS = 12;

const colourOf = (action) => COLOURS[action % COLOURS.length];
// Plotly reads its labels as a subset of HTML.
const plain = (text) => text.replace(/[&<>]/g, (letter) => `&#${letter.charCodeAt(0)};`);

/** Draw one chart for each line. The user's zoom lasts as long as `view` stays the same. */
export function drawCurves(lines, view) {
  const charts = byId("curves");
  while (charts.children.length > lines.length) {
    Plotly.purge(charts.lastChild.lastChild);
    charts.lastChild.remove();
  }
  while (charts.children.length < lines.length) {
    charts.append(element("figure", {}, element("figcaption", {}), element("div", {})));
  }
  lines.forEach(({ name, episodes: x, raw, smoothed }, place) => {
    const [caption, chart] = charts.children[place].children;
    caption.textContent = name.replaceAll("_", " ");
    const faint = { color: "#b9cdf7", width: 1 };
    const traces = [
      { name: "raw", x, y: raw, mode: x.length < 100 ? "markers" : "lines", line: faint },
      { name: "mean", x, y: smoothed, mode: "lines", line: { color: "#2563eb", width: 2 } },
    ];
    const axis = { gridcolor: "#eef0f5", zeroline: false };
    const layout = {
      font: FONT,
      margin: { l: 44, r: 12, t: 6, b: 22 },
      width: chart.clientWidth,
      xaxis: axis,
      yaxis: { ...axis, hoverformat: ".4~g" },
      showlegend: false,
      hovermode: "x unified",
      uirevision: view,
    };
    Plotly.react(chart, traces, layout, CONFIG);
  });
}

export function drawMaps(map, axes, table) {
  const worth = table.preferences ? "preference" : "value";
  const each = (describe) =>
    map.best.map((row, y) => row.map((best, x) => (best ? describe(x, y) : "")));
  const tied = (x, y) => map.best[y][x].length > 1;
  const actionAt = (x, y) => (tied(x, y) ? "tie" : plain(table.actions[map.actions[y][x]]));
  const verdict = (x, y) => {
    const best = map.best[y][x];
    if (!tied(x, y)) {
      return `<b>${actionAt(x, y)}</b> is best in ${Math.round(100 * map.shares[y][x])}% of visits`;
    }
    const names = best.slice(0, MOST_TIED).map((action) => plain(table.actions[action]));
    const more = best.length > MOST_TIED ? ` and ${best.length - MOST_TIED} more` : "";
    return `A tie: <b>${names.join(", ")}</b>${more}`;
  };
  const hovertext = each((x, y) =>
    [
      ...axes.map((name, axis) => plain(`${name} ${map.labels[axis][[x, y][axis]]}`)),
      verdict(x, y),
      `${worth} ${number(map.values[y][x])}, ${number(map.visits[y][x])} visits`,
    ].join("<br>"),
  );
  const gap = map.labels.every((labels) => labels.length <= 40) ? 1 : 0;
  const squares = { type: "heatmap", hovertext, hoverinfo: "text", hoverongaps: false };
  Object.assign(squares, { xgap: gap, ygap: gap });
  const policy = {
    ...squares,
    // A tie takes the colour after the actions' own.
    z: map.best.map((row) =>
      row.map((best) => best && (best.length > 1 ? COLOURS.length : best[0] % COLOURS.length)),
    ),
    zmin: 0,
    zmax: COLOURS.length,
    colorscale: [...COLOURS, TIE].map((colour, place) => [place / COLOURS.length, colour]),
    showscale: false,
  };
  if (map.labels.every((labels) => labels.length <= MOST_TICKS)) {
    Object.assign(policy, { text: each(actionAt), texttemplate: "%{text}" });
  }
  const colorbar = { thickness: 10, outlinewidth: 0 };
  const values = { ...squares, z: map.values, colorscale: "Viridis", colorbar };

  const used = [...new Set(map.actions.flat())].filter((action) => action !== null);
  const keys = used
    .sort((a, b) => a - b)
    .slice(0, 2 * COLOURS.length)
    .map((action) =>
      element("span", { style: `background: ${colourOf(action)}` }, table.actions[action]),
    );
  if (map.best.flat().some((best) => best?.length > 1)) {
    keys.push(element("span", { style: `background: ${TIE}` }, "tie"));
  }
  byId("legend").replaceChildren(...keys);
  byId("values-caption").textContent = `${worth} of the best action`;
  byId("map").classList.toggle("flat", axes.length === 1);
  for (const [id, trace] of Object.entries({ policy, values })) {
    const [xaxis, yaxis = { visible: false }] = axes.map((name, axis) =>
      mapAxis(name, map.labels[axis]),
    );
    const { clientWidth: width, clientHeight: height } = byId(id);
    const margin = { l: 6, r: 6, t: 6, b: 6 };
    Plotly.react(id, [trace], { font: FONT, margin, width, height, xaxis, yaxis }, CONFIG);
  }
}

function mapAxis(name, labels) {
  const step = Math.ceil(labels.length / MOST_TICKS);
  const tickvals = [...labels.keys()].filter((square) => square % step === 0);
  return {
    title: { text: plain(name), standoff: 6 },
    tickvals,
    ticktext: tickvals.map((square) => plain(labels[square])),
    ticks: "",
    automargin: true,
    fixedrange: true,
    showgrid: false,
    zeroline: false,
  };
}
