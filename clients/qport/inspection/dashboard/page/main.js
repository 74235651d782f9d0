// Keeps each part of the page up to date. The address's fragment names the table on show.

import { drawCurves, drawMaps } from "./charts.js";
import { ask, byId, element, number, offer, repeat } from "./common.js";

const MOST_CLIENTS = 30;
const MOST_RUNS = 50;

let table = null;
// How often the parts were cleared for another table.
let switches = 0;
// By table or client: its count at the last poll, and when that was.
let counted = new Map();

const updateTables = repeat(async () => {
  const { error, server, tables } = await ask("tables");
  byId("away").hidden = !error;
  if (error) {
    byId("away").textContent = `${error} This page carries on when it is back.`;
    counted.clear();
    return;
  }
  byId("server").textContent = server;
  addRates(tables);
  const busiest = tables.find(({ clients }) => clients.length) ?? tables[0];
  if (!location.hash && busiest) history.replaceState(null, "", `#${busiest.table}`);
  const name = location.hash.slice(1);
  listTables(tables, name);
  listClients(tables);
  const listed = tables.find((one) => one.table === name);
  const details = listed && (await ask("table", { table: name }));
  if (details?.error) return;
  byId("table").hidden = !listed;
  byId("nothing").hidden = Boolean(listed);
  byId("nothing").textContent = tables.length
    ? `There is no table "${name}". Pick one from the list.`
    : "The server has no tables yet. Try `qport corridor`.";
  const switched = details?.table !== table?.table;
  table = details;
  if (table) describe(listed.rate, switched);
}, 30);

const updateCurves = panel(
  "curves",
  40,
  () => byId("selection").value,
  ({ error, lines = [], window }, view) => {
    byId("curves-note").textContent =
      error ?? `by episode, with the mean of the last ${number(window)}`;
    drawCurves(lines, view);
  },
);

const updateFindings = panel(
  "findings",
  200,
  () => "",
  ({ findings = [] }) => {
    const boxes = findings.map(({ evidence, fix }) =>
      element("p", { className: "finding" }, element("b", {}, evidence), fix),
    );
    byId("findings").replaceChildren(...boxes);
  },
);

const updateMap = panel(
  "policy",
  100,
  () => {
    const conditions = byId("where")
      .value.split(/(?<=\d)\s*,\s+/)
      .filter((text) => text.trim());
    const axes = mapAxes().map((axis) => ["axis", axis]);
    return axes.length ? [...axes, ...conditions.map((text) => ["where", text])] : null;
  },
  (map) => {
    const empty = !map.error && map.visits.flat().every((visits) => visits === null);
    const others = Object.keys(table.features).length > mapAxes().length;
    const usual = others ? "averaged over the other features, by visits" : "";
    byId("map-note").textContent = map.error ?? (empty ? "No visited state matches." : usual);
    byId("map").hidden = Boolean(map.error) || empty;
    if (!byId("map").hidden) drawMaps(map, mapAxes(), table);
  },
);

/** Keep a part drawn, asking again only once the table or the user's choices have changed. */
function panel(what, rest, choices, draw) {
  let drawn;
  const view = () => {
    const chosen = table && choices();
    return table && chosen !== null ? `table=${table.table}&${new URLSearchParams(chosen)}` : null;
  };
  return repeat(async () => {
    const asked = view();
    if (!asked || !byId("away").hidden) return;
    const { steps, runs, clients } = table;
    const version = JSON.stringify([asked, switches, steps, runs, clients.length, innerWidth]);
    if (version === drawn) return;
    const answer = await ask(what, asked);
    if (asked !== view()) return;
    draw(answer, asked);
    drawn = answer.error ? null : version;
  }, rest);
}

function mapAxes() {
  return [...new Set([byId("across").value, byId("up").value])].filter(Boolean);
}

function addRates(tables) {
  const [before, now] = [counted, performance.now()];
  counted = new Map();
  function rate(key, count) {
    counted.set(key, [count, now]);
    const [old, then] = before.get(key) ?? [Infinity];
    return count >= old ? Math.round((10_000 * (count - old)) / (now - then)) / 10 : null;
  }
  for (const one of tables) {
    one.rate = rate(one.table, one.steps);
    for (const client of one.clients) client.rate = rate(client.id, client.observations);
  }
}

function listTables(tables, current) {
  const list = byId("tables");
  // The links stay in place, so that a click or the keyboard's focus is not lost to a refresh.
  while (list.children.length > tables.length) list.lastChild.remove();
  tables.forEach(({ table: name, steps, rate, recent_score: score, clients }, place) => {
    const link =
      list.children[place] ?? list.appendChild(element("a", {}, "", element("small", {})));
    link.href = `#${name}`;
    link.className = clients.length || rate ? "row live" : "row";
    link.ariaCurrent = String(name === current);
    link.firstChild.data = name;
    link.lastChild.textContent = `${number(steps)} steps · score ${number(score)}`;
  });
}

function listClients(tables) {
  const clients = tables.flatMap((one) => one.clients.map((client) => ({ ...one, ...client })));
  const rows = clients.slice(0, MOST_CLIENTS).map((client) => {
    const doing = `${client.evaluation ? "evaluates" : "trains"} ${client.table}`;
    const pace = `${client.address} · ${number(client.rate)} obs/s`;
    const lines = [doing, pace].map((line) => element("small", {}, line));
    return element("p", { className: "row" }, client.game || "unnamed game", ...lines);
  });
  const more = clients.length - rows.length;
  const rest = more ? `and ${number(more)} more` : rows.length ? "" : "None connected.";
  byId("clients").replaceChildren(...rows, element("p", { className: "row note" }, rest));
}

function describe(rate, switched) {
  document.title = `${table.table} · qport`;
  byId("name").textContent = table.table;
  const { learner, seed, ...settings } = table.settings;
  const shown = Object.entries(settings).map(([name, value]) => {
    const moving =
      value.steps && `${value.start} to ${value.end} over ${number(value.steps)} steps`;
    return `${name.replace("_", " ")} ${moving || value}`;
  });
  byId("settings").textContent = [learner, ...shown].join(" · ");
  const { steps, states, episodes, recent_score: score } = table;
  const figures = { steps, "steps/s": rate, states, episodes, "recent score": score };
  byId("figures").replaceChildren(
    ...Object.entries(figures).map(([name, value]) =>
      element("div", {}, element("dt", {}, name), element("dd", {}, number(value))),
    ),
  );

  if (switched) {
    switches += 1;
    for (const id of ["selection", "across", "up", "findings"]) byId(id).replaceChildren();
    byId("where").value = "";
    byId("map").hidden = true;
    drawCurves([]);
  }
  const features = Object.keys(table.features).map((name) => [name, name]);
  offer(byId("selection"), selections(table.runs));
  offer(byId("across"), features);
  offer(byId("up"), [...features, ["", "(none)"]], features[1]?.[0] ?? "");
  byId("map-controls").hidden = !features.length;
  if (features.length) {
    byId("where").placeholder = `${features.at(-1)[0]}>=1`;
  } else {
    byId("map-note").textContent = "Keys have no axes to map. `qport show` lists the states.";
  }
  if (switched) for (const update of [updateCurves, updateFindings, updateMap]) update();
}

function selections(runs) {
  const query = (fields) => String(new URLSearchParams(fields));
  const games = [...new Set(runs.filter((run) => !run.evaluation).map((run) => run.game))];
  return [
    ["", "all training"],
    ...(runs.some((run) => run.evaluation) ? [["evaluations=", "evaluations"]] : []),
    ...(games.length > 1 ? games : []).map((game) => [query({ game }), game || "unnamed game"]),
    ...runs
      .slice(-MOST_RUNS)
      .reverse()
      .map(({ run, game, evaluation }) => [
        query({ run }),
        `run ${run}: ${game || "unnamed game"}${evaluation ? " (evaluation)" : ""}`,
      ]),
  ];
}

addEventListener("hashchange", updateTables);
byId("selection").addEventListener("change", updateCurves);
byId("map-controls").addEventListener("change", updateMap);
updateTables();
