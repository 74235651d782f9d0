// The learning curves, and the controls that choose them.

import { byId, control, element, number, offer, plain, plot, prose } from "./common.js";
import { choice, choices, choose } from "./view.js";

const COLOURS = ["#2563eb", "#ea580c", "#16a34a", "#9333ea", "#db2777", "#0891b2", "#854d0e"];
const MARK = "#7b8597";
const MOST_RUNS = 50;

const compared = () => choices().getAll("with");
const gameOf = ({ game }) => game || "unnamed game";

export function curvesQuery() {
  return [...choices()].filter(([name]) => ["episodes", "by", "zoom", "with"].includes(name));
}

export function offerCurves({ table, runs }, tables) {
  const chosen = choice("episodes");
  const games = [...new Set(runs.filter((run) => !run.evaluation).map((run) => run.game))];
  const listed = runs.filter(
    ({ run }, place) => place >= runs.length - MOST_RUNS || chosen === `run:${run}`,
  );
  const selections = [
    ["", "all training"],
    ...(runs.some((run) => run.evaluation) ? [["evaluations", "evaluations"]] : []),
    ...(games.length > 1 ? games : []).map((game) => [`game:${game}`, gameOf({ game })]),
    ...listed.reverse().map((one) => {
      return [
        `run:${one.run}`,
        `run ${one.run}: ${gameOf(one)}${one.evaluation ? " (evaluation)" : ""}`,
      ];
    }),
  ];
  offer(control("episodes"), selections, chosen);

  const others = tables.map((one) => one.table).filter((name) => name !== table);
  const free = others.filter((name) => !compared().includes(name)).map((name) => [name, name]);
  offer(byId("compare"), [["", "add a table"], ...free], "");
  byId("compare").disabled = !free.length || compared().length >= COLOURS.length - 1;
  // Episodes differ in length, so only steps compare tables fairly.
  control("by").disabled = compared().length > 0;
  if (compared().length) control("by").value = "steps";
  byId("zoom-out").hidden = !choice("zoom");
}

export function drawCurves(answer, name) {
  const { error, measures = [], tables = [] } = answer;
  const names = [...new Set([name, ...compared()])];
  const colourOf = (table) => COLOURS[names.indexOf(table) % COLOURS.length];
  drawCompared(names, colourOf);
  byId("curves-note").replaceChildren(...prose(error ?? (tables.length ? explain(answer) : "")));
  const charts = byId("curves");
  while (charts.children.length > measures.length) {
    Plotly.purge(charts.lastChild.lastChild);
    charts.lastChild.remove();
  }
  while (charts.children.length < measures.length) {
    charts.append(element("figure", {}, element("figcaption", {}), element("div", {})));
  }
  measures.forEach((measure, place) => {
    const [caption, chart] = charts.children[place].children;
    caption.textContent = measure.replaceAll("_", " ");
    const traces = tables.flatMap((one) => tracesOf(one, measure, colourOf(one.table), answer));
    const axis = { gridcolor: "#eef0f5", zeroline: false, automargin: true };
    const range = choice("zoom") ? choice("zoom").split(",").map(Number) : undefined;
    plot(chart, [...traces, ...marksOf(tables[0])], {
      margin: { l: 40, r: 8, t: 6, b: 22 },
      xaxis: { ...axis, range, showgrid: false, hoverformat: ",.0f" },
      yaxis: { ...axis, hoverformat: ".4~g", fixedrange: true },
      yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
      // A finger that drags means to scroll.
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    });
    chart.removeAllListeners("plotly_relayout");
    chart.on("plotly_relayout", (moved) => {
      const ends = [Math.floor(moved["xaxis.range[0]"]), Math.ceil(moved["xaxis.range[1]"])];
      choose({ zoom: ends.some(Number.isNaN) ? "" : ends.join() });
    });
  });
}

function drawCompared(names, colourOf) {
  const list = byId("compared");
  if (list.dataset.names === names.join()) return;
  list.dataset.names = names.join();
  const chips = names.map((name, place) => {
    const style = `color: ${colourOf(name)}`;
    if (!place) return element("span", { style }, name);
    const onclick = () => choose({ with: compared().filter((other) => other !== name), zoom: "" });
    return element("button", { style, onclick, ariaLabel: `Remove ${name}` }, `${name} ×`);
  });
  list.replaceChildren(...(names.length > 1 ? chips : []));
}

function tracesOf({ table, lines, evaluations = [] }, measure, color, { by_steps, window }) {
  if (!lines[measure]) return [];
  const { x, means, smoothed, counts } = lines[measure];
  const where = by_steps ? "after %{x} steps" : "episode %{x}";
  const hovertemplate = `<b>%{y}</b> ${where}<br>%{text}<extra>${table}</extra>`;
  const scored = evaluations.filter((one) => measure in one.means);
  const dots = {
    x,
    y: means,
    text: counts.map((count) => (count > 1 ? `mean of ${number(count)} episodes` : "one episode")),
    mode: "markers",
    marker: { color, size: x.length < 200 ? 5 : 3, opacity: x.length < 200 ? 0.4 : 0.22 },
  };
  const line = {
    x,
    y: smoothed,
    text: x.map(() => `mean of the last ${number(window)}`),
    mode: "lines",
    line: { color, width: 2 },
  };
  const diamonds = {
    x: scored.map((one) => one.x),
    y: scored.map((one) => one.means[measure]),
    text: scored.map(
      (one) => `evaluation on ${plain(gameOf(one))}: ${number(one.episodes)} episodes`,
    ),
    mode: "markers",
    marker: { symbol: "diamond", size: 10, color: "white", line: { color, width: 2 } },
  };
  return [dots, line, diamonds].map((trace) => ({ ...trace, hovertemplate }));
}

function marksOf({ runs = [], checkpoints = [] }) {
  const common = { yaxis: "y2", hoverinfo: "text", cliponaxis: false };
  const starts = {
    x: runs.flatMap(({ x }) => [x, x, null]),
    y: runs.flatMap(() => [0, 1, null]),
    text: runs.flatMap((one) => Array(3).fill(`run ${one.run} begins: ${plain(gameOf(one))}`)),
    mode: "lines",
    line: { color: MARK, width: 1, dash: "dot" },
  };
  const triangles = {
    x: checkpoints.map(({ x }) => x),
    y: checkpoints.map(() => 0),
    text: checkpoints.map(({ name, steps }) => `${name}, at ${number(steps)} steps`),
    mode: "markers",
    marker: { symbol: "triangle-up", size: 8, color: MARK },
  };
  return [starts, triangles].map((trace) => ({ ...trace, ...common }));
}

function explain({ tables, by_steps, greedy, window, notes }) {
  const counts = tables.flatMap(({ lines }) => lines.score.counts);
  const most = Math.max(1, ...counts);
  const dots = most > 1 ? `means of up to ${number(most)} episodes` : "episodes";
  const [{ runs, checkpoints }] = tables;
  const parts = [
    `${greedy ? "Evaluations" : "Training, exploration included"}, by ${by_steps ? "steps learned" : "episode"}.`,
    `Dots are ${dots}, and lines the mean of the last ${number(window)}.`,
    tables.some((one) => one.evaluations?.length) && "◇ is an evaluation, with no exploration.",
    checkpoints?.length && "▲ is a checkpoint.",
    runs?.length && "A dotted line starts a run.",
    ...notes,
  ];
  return parts.filter(Boolean).join(" ");
}

byId("compare").addEventListener("change", ({ target }) => {
  choose({ with: [...compared(), target.value], zoom: "" });
});
byId("zoom-out").addEventListener("click", () => choose({ zoom: "" }));
