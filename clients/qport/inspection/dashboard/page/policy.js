// The policy: which features matter, the maps over two of them, and a list of states.

import { byId, control, element, number, offer, percent, prose } from "./common.js";
import { drawMaps } from "./map.js";
import { choice, choices } from "./view.js";

const MOST_SHARES = 8;
const MOST_COLUMNS = 12;

// The features that are not ignored, the most important first, or null until that is known.
let ranked = null;
// Whether that order is final: the axes should not move while the user looks at them.
let settled = false;

export function clearPolicy() {
  [ranked, settled] = [null, false];
  for (const id of ["importance", "map-note", "states", "states-title"]) byId(id).replaceChildren();
  byId("map").hidden = true;
}

export function drawImportance(shares) {
  if (!settled) ranked = shares.map(([name]) => name);
  const matter = shares.some(([, share]) => share > 0);
  settled ||= matter;
  const chips = shares
    .slice(0, MOST_SHARES)
    .map(([name, share]) =>
      element("span", { style: `--share: ${percent(share)}` }, `${name} ${percent(share)}`),
    );
  const title = element("small", {}, "The best action depends on");
  byId("importance").replaceChildren(...(matter && shares.length > 1 ? [title, ...chips] : []));
}

function axes() {
  const chosen = choice("across") ? [choice("across"), choice("up")] : ranked.slice(0, 2);
  return [...new Set(chosen)].filter(Boolean);
}

export function policyQuery() {
  const asked = [...choices()].filter(([name]) => ["where", "key", "sort"].includes(name));
  return ranked && [...asked, ...axes().map((axis) => ["axis", axis])];
}

export function offerPolicy(table) {
  const keyed = !Object.keys(table.features).length;
  for (const label of byId("policy-form").children) {
    label.hidden = label.matches(".keys") ? !keyed : !ranked?.length;
  }
  if (!ranked?.length) return;
  const names = Object.keys(table.features).filter((name) => ranked.includes(name));
  const features = names.map((name) => [name, name]);
  offer(control("across"), features, axes()[0]);
  offer(control("up"), [...features, ["", "(none)"]], axes()[1] ?? "");
  control("where").placeholder = `${names[0]}>0 and ${names.at(-1)}<3`;
}

export function drawPolicy({ error, map, listed = [], matching }, table) {
  // Neighbouring numbers of a lone feature, as in Taxi, are usually unrelated states.
  const jumbled =
    map &&
    ranked.length === 1 &&
    Number.isInteger(table.features[ranked[0]]) &&
    map.bins_per_square[0] > 1;
  const shown = Boolean(map && matching && !jumbled);
  const narrow = `There are too many values to map. Narrow them, as in Where \`${ranked[0]}=0..99\`.`;
  const note = error ?? (shown ? explain(map, table) : jumbled ? narrow : "");
  byId("map-note").replaceChildren(...prose(note));
  byId("map").hidden = !shown;
  if (shown) drawMaps(map, axes(), table);

  const thing = table.states === null ? "sampled observation" : "state";
  const count = listed.length < matching ? `${listed.length} of ${number(matching)}` : matching;
  const title = matching ? `${count} ${thing}${matching > 1 ? "s" : ""}` : "No state matches.";
  byId("states-title").textContent = error ? "" : title;
  byId("states").replaceChildren(...(listed.length ? stateRows(listed, table) : []));
}

function explain(map, table) {
  const merged = axes().map((name, axis) => {
    const bins = map.bins_per_square[axis];
    return bins > 1 && `Each square merges up to ${bins} values of ${name}: narrow it with Where.`;
  });
  const others =
    ranked.length > axes().length && "A square is averaged over the other features, by visits.";
  const sampled = table.states === null && "Blank squares are where the game has hardly been.";
  return [...merged, others, sampled].filter(Boolean).join(" ");
}

/** Return a heading, and a row for each state. Many actions share one column. */
function stateRows(listed, { actions, features, preferences }) {
  const names = Object.keys(features).filter((name) =>
    ranked.slice(0, MOST_COLUMNS).includes(name),
  );
  const worth = (state, action) => {
    if (!state.valued.includes(action)) return "–";
    return preferences ? percent(state.probabilities[action]) : number(state.values[action]);
  };
  const best = (state) =>
    state.best.length > 3 ? `a tie of ${state.best.length}` : state.best.join(", ") || "–";
  const visits = (state) => number(Object.values(state.visits).reduce((a, b) => a + b));
  const leaders = (state) => {
    const ordered = state.valued.toSorted((a, b) => state.values[b] - state.values[a]);
    return ordered
      .slice(0, 3)
      .map((action) => `${action}: ${worth(state, action)}`)
      .join(", ");
  };
  const byAction = actions.map((action) => [action, "number", (state) => worth(state, action)]);
  // Each is a title, a class, and what to write for a state.
  const columns = [
    ...("key" in listed[0] ? [["key", "key", (state) => state.key]] : []),
    ...names.map((name) => [name, "", (state) => state.ranges[name]]),
    ["best", "best", best],
    ...(listed[0].visits ? [["visits", "number", visits]] : []),
    ...(actions.length <= MOST_COLUMNS ? byAction : [["best three", "", leaders]]),
  ];
  const headings = columns.map(([title, kind]) =>
    element("th", { title, className: kind === "number" ? kind : "" }, title),
  );
  const rows = listed.map((state) =>
    columns.map(([, className, write]) => element("td", { className }, write(state))),
  );
  return [headings, ...rows].map((cells) => element("tr", {}, ...cells));
}
