// Keeps each part of the page up to date with the server, and with the address.

import { byId, control, element, number, prose } from "./common.js";
import { curvesQuery, drawCurves, offerCurves } from "./curves.js";
import { clearPolicy, drawImportance, drawPolicy, offerPolicy, policyQuery } from "./policy.js";
import { ask, repeat } from "./polling.js";
import { addRates, listClients, listTables } from "./sidebar.js";
import { choice, choose, chosenTable } from "./view.js";

// Every table, or null before the first answer, and why the server gives none now.
let tables = null;
let outage = null;
let scores = new Map();
// The details of the table on show.
let table = null;
const everListed = new Set();

// This waits for no table and never slows down much, so that an outage shows within seconds.
const updatePulse = repeat(async () => {
  const answer = await ask("pulse");
  outage = answer.error;
  if (outage) {
    addRates([]);
    tables = tables?.map((one) => ({ ...one, rate: null, clients: [] }));
  } else {
    tables = answer.tables;
    addRates(tables);
    byId("server").textContent = answer.server;
    const busiest = tables.find(({ clients }) => clients.length) ?? tables[0];
    if (!chosenTable() && busiest) location.replace(`#${busiest.table}`);
    for (const one of tables) everListed.add(one.table);
  }
  render();
  if (!outage && !table && listedTable()) updateDetails();
}, 1);

const updateDetails = repeat(async () => {
  if (outage) return;
  const name = chosenTable();
  const details = listedTable() && (await ask("table", { table: name }));
  if (details && !details.error && name === chosenTable()) {
    const opened = !table;
    table = details;
    render();
    if (opened) updatePanels();
  }
  const scored = (await ask("tables")).tables;
  if (scored) scores = new Map(scored.map((one) => [one.table, one.recent_score]));
}, 30);

const panels = [
  panel("curves", 40, curvesQuery, (answer) => drawCurves(answer, table.table)),
  panel("policy", 100, policyQuery, (answer) => drawPolicy(answer, table)),
  panel(
    "importance",
    200,
    () => [],
    ({ shares }) => {
      if (shares) drawImportance(shares);
      offerPolicy(table);
      updatePanels(["policy"]);
    },
  ),
  panel("findings", 200, () => [], drawFindings),
];

/** Keep a part drawn, asking again only once a table or the user's choices have changed. */
function panel(what, rest, query, draw) {
  const asking = () =>
    table && query() && String(new URLSearchParams([["table", table.table], ...query()]));
  const part = { what, drawn: null };
  part.update = repeat(async () => {
    const asked = asking();
    if (!asked || outage) return;
    const compared = new URLSearchParams(asked).getAll("with");
    const others = tables.filter((one) => compared.includes(one.table)).map((one) => one.steps);
    const { steps, runs, clients, checkpoints } = table;
    const version = JSON.stringify([
      asked,
      others,
      steps,
      runs,
      checkpoints,
      clients.length,
      innerWidth,
    ]);
    if (version === part.drawn) return;
    const answer = await ask(what, asked);
    if (asked !== asking() || outage) return;
    draw(answer);
    part.drawn = answer.error ? null : version;
  }, rest);
  return part;
}

function updatePanels(which) {
  for (const { what, update } of panels) if (which?.includes(what) ?? true) update();
}

function listedTable() {
  return tables?.find((one) => one.table === chosenTable());
}

function render() {
  const [name, listed] = [chosenTable(), listedTable()];
  if (table && table.table !== listed?.table) closeTable();
  listTables(tables ?? [], scores, name);
  listClients(tables ?? [], outage ? "Unknown." : "None connected.");

  const lost = everListed.has(name)
    ? `Table "${name}" was deleted.`
    : `There is no table "${name}".`;
  const message = outage
    ? `${outage} This page carries on when it is back.`
    : tables && name && !listed
      ? lost
      : "";
  if (byId("message").title !== message) byId("message").replaceChildren(...prose(message));
  Object.assign(byId("message"), { title: message, hidden: !message });
  document.body.classList.toggle("away", Boolean(outage));
  document.title = table ? `${name} · qport` : "qport";
  byId("welcome").hidden = tables?.length !== 0;
  byId("table").hidden = !table;
  if (!table) return;
  describe(listed);
  offerCurves(table, tables);
  offerPolicy(table);
}

function closeTable() {
  drawCurves({}, table.table);
  clearPolicy();
  byId("findings").replaceChildren();
  for (const part of panels) part.drawn = null;
  table = null;
  scrollTo(0, 0);
}

function describe({ steps, rate, states, episodes }) {
  byId("name").textContent = table.table;
  const { learner, seed, ...settings } = table.settings;
  const shown = Object.entries(settings).map(([name, value]) => {
    const moving =
      value.steps && `${value.start} to ${value.end} over ${number(value.steps)} steps`;
    return `${name.replace("_", " ")} ${moving || value}`;
  });
  byId("settings").textContent = [learner, ...shown].join(" · ");
  const figures = {
    steps,
    "steps/s": rate,
    episodes,
    ...(states === null ? { "TD error": table.td_error } : { states }),
    "training score": table.recent_score,
    "last evaluation": table.runs.findLast((run) => run.evaluation)?.mean_score,
  };
  byId("figures").replaceChildren(
    ...Object.entries(figures).map(([name, value]) =>
      element("div", {}, element("dt", {}, name), element("dd", {}, number(value))),
    ),
  );
}

function drawFindings({ error, findings = [], unjudged }) {
  const boxes = findings.map(({ evidence, fix }) =>
    element("p", { className: "finding" }, element("b", {}, evidence), ...prose(fix)),
  );
  const note = error ?? unjudged ?? (boxes.length ? "" : "The checks found nothing wrong.");
  boxes.push(element("p", { className: "note" }, ...prose(note)));
  const text = boxes.map((box) => box.textContent).join("");
  // Left alone if it is the same, so that a command can be selected and copied.
  if (text !== byId("findings").textContent) byId("findings").replaceChildren(...boxes);
}

function followAddress() {
  for (const name of ["by", "where", "key", "sort"]) control(name).value = choice(name);
  render();
  if (table) updatePanels(["curves", "policy"]);
  else updateDetails();
}

for (const form of document.forms) {
  const fields = () => Object.fromEntries(new FormData(form));
  const unzoomed = form.id === "curves-form" ? { zoom: "" } : {};
  form.addEventListener("change", () => choose({ ...fields(), ...unzoomed }));
  form.addEventListener("submit", (event) => event.preventDefault());
}
control("key").addEventListener("input", ({ target }) =>
  choose({ key: target.value }, { replace: true }),
);
addEventListener("hashchange", followAddress);
addEventListener("resize", () => updatePanels(["curves", "policy"]));
followAddress();
updatePulse();
