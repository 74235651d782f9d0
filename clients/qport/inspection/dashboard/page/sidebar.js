// The lists of tables and of clients.

import { byId, element, number } from "./common.js";

const MOST_CLIENTS = 30;

// By table or client: its count at the last poll, and when that was.
let counted = new Map();

export function addRates(tables) {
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

export function listTables(tables, scores, current) {
  const list = byId("tables");
  // Each link stays with its table and in the page, or it would lose the keyboard's focus.
  const names = new Set(tables.map(({ table }) => table));
  for (const link of [...list.children]) if (!names.has(link.firstChild.data)) link.remove();
  tables.forEach(({ table: name, steps, rate, clients }, place) => {
    let link = list.children[place];
    if (link?.firstChild.data !== name) {
      const added = element("a", { href: `#${name}` }, name, element("small", {}));
      link = list.insertBefore(added, link ?? null);
    }
    link.className = clients.length || rate ? "row live" : "row";
    link.lastChild.textContent = `${number(steps)} steps · score ${number(scores.get(name))}`;
    if (name === current && link.ariaCurrent !== "true") link.scrollIntoView({ block: "nearest" });
    link.ariaCurrent = String(name === current);
  });
  byId("menu").textContent = `Tables (${tables.length})`;
}

export function listClients(tables, otherwise) {
  const clients = tables.flatMap((one) => one.clients.map((client) => ({ ...one, ...client })));
  const rows = clients.slice(0, MOST_CLIENTS).map((client) => {
    const doing = `${client.evaluation ? "evaluates" : "trains"} ${client.table}`;
    const pace = `${client.address} · ${number(client.rate)} obs/s`;
    const lines = [doing, pace].map((line) => element("small", {}, line));
    return element("p", { className: "row" }, client.game || "unnamed game", ...lines);
  });
  const more = clients.length - rows.length;
  const rest = more ? `and ${number(more)} more` : rows.length ? "" : otherwise;
  byId("clients").replaceChildren(...rows, element("small", { className: "row" }, rest));
}

// On a narrow screen the lists fold away behind this button.
const menu = byId("menu");
menu.addEventListener("click", () => (menu.ariaExpanded = String(menu.ariaExpanded !== "true")));
const fold = () => (menu.ariaExpanded = "false");
byId("tables").addEventListener("click", fold);
addEventListener("hashchange", fold);
