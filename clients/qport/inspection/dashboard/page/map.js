// The two maps: the best action, and its value or its probability.

import { byId, element, number, percent, plain, plot } from "./common.js";

// Light enough to write on. The first ten differ most.
const COLOURS = `#8fb8ed #f6b26b #93d3a2 #ee9a9a #c3a6e8 #f3e18a #86d6dc #f2b3dc #c9a88b #c6e07f
  #5b8ad6 #e0852e #45a866 #dd5f66 #9a72d4 #c4a92c #2fa7b0 #d46cb0 #a3805f #8aa536`.split(/\s+/);
const [TIE, OTHER] = ["#e9ebf0", "#9aa1ad"];
const MOST_NAMED = 4;
const MOST_TICKS = 10;
const LETTER_WIDTH = 7;

export function drawMaps(map, axes, table) {
  byId("map").classList.toggle("flat", axes.length === 1);
  const each = (describe) =>
    map.best.map((row, y) => row.map((best, x) => best && describe(x, y, best)));
  const chanceOf = (x, y, best) => map.probabilities[y][x][best[0]];
  const hovertext = each((x, y, best) =>
    [
      ...axes.map((name, axis) => plain(`${name} ${map.labels[axis][[x, y][axis]]}`)),
      verdict(table.actions, best, map.shares[y][x], map.probabilities?.[y][x]),
      `${table.preferences ? "" : `value ${number(map.values[y][x])}, `}${number(map.visits[y][x])} visits`,
    ].join("<br>"),
  );
  const gap = map.labels.every((labels) => labels.length <= 40) ? 1 : 0;
  const squares = {
    type: "heatmap",
    hovertext,
    hoverinfo: "text",
    hoverongaps: false,
    xgap: gap,
    ygap: gap,
  };

  const colours = colourActions(map, table.actions);
  const palette = [...COLOURS, OTHER, TIE];
  const colourOf = (best) => (best.length > 1 ? TIE : colours.get(best[0]));
  const policy = {
    ...squares,
    z: each((x, y, best) => palette.indexOf(colourOf(best))),
    zmin: 0,
    zmax: palette.length - 1,
    colorscale: palette.map((colour, place) => [place / (palette.length - 1), colour]),
    showscale: false,
    texttemplate: "%{text}",
    textfont: { size: 11, color: "#1c2330" },
  };
  // A square holds its action's name if all fit, and otherwise its number in the legend.
  const [across, up = [""]] = map.labels;
  const letters = (byId("policy").clientWidth - (axes[1] ? 90 : 12)) / across.length / LETTER_WIDTH;
  const named = [...colours.keys()].every((action) => table.actions[action].length <= letters);
  const numbered = !named && letters >= 2 && up.length <= 22 && colours.size > MOST_NAMED;
  const label = (action) => (named ? plain(table.actions[action]) : String(action));
  if (numbered || (named && up.length <= 22)) {
    policy.text = each((x, y, best) => (best.length > 1 ? "tie" : label(best[0])));
    policy.text = policy.text.map((row) => row.map((text) => text ?? ""));
  }
  const keys = [...colours].filter(([, colour]) => colour !== OTHER);
  const legend = keys.map(([action, colour]) => [
    `${numbered ? `${action} ` : ""}${table.actions[action]}`,
    colour,
  ]);
  if (keys.length < colours.size) legend.push([`${colours.size - keys.length} others`, OTHER]);
  if (map.best.flat().some((best) => best?.length > 1)) legend.push(["tie", TIE]);
  byId("legend").replaceChildren(
    ...legend.map(([name, colour]) => element("span", { style: `background: ${colour}` }, name)),
  );

  const colorbar = { thickness: 10, outlinewidth: 0 };
  const values = { ...squares, z: map.values, colorscale: "Viridis", colorbar };
  if (table.preferences) {
    Object.assign(values, { z: each(chanceOf), zmin: 0, zmax: 1 });
    colorbar.tickformat = ".0%";
  }
  byId("values-caption").textContent = table.preferences ? "its probability" : "its value";
  for (const [id, trace] of Object.entries({ policy, values })) {
    const [xaxis, yaxis = { visible: false }] = axes.map((name, axis) =>
      mapAxis(name, map.labels[axis]),
    );
    plot(byId(id), [trace], { margin: { l: 6, r: 6, t: 6, b: 6 }, xaxis, yaxis, dragmode: false });
  }
}

/** Give a colour to each action on the map. Where there are too many, the commonest get one. */
function colourActions(map, names) {
  const squares = Map.groupBy(
    map.actions.flat().filter((action) => action !== null),
    (action) => action,
  );
  const commonest = [...squares.keys()].sort(
    (a, b) => squares.get(b).length - squares.get(a).length,
  );
  const inOrder = (actions) => actions.toSorted((a, b) => a - b);
  const coloured =
    names.length <= COLOURS.length
      ? [...names.keys()]
      : inOrder(commonest.slice(0, COLOURS.length));
  return new Map(
    inOrder(commonest).map((action) => [action, COLOURS[coloured.indexOf(action)] ?? OTHER]),
  );
}

function verdict(names, best, share, chances) {
  if (chances) {
    const likeliest = [...names.keys()]
      .sort((a, b) => chances[b] - chances[a])
      .slice(0, 2 * MOST_NAMED);
    return likeliest
      .map((action) => `<b>${plain(names[action])}</b> ${percent(chances[action])}`)
      .join("<br>");
  }
  const named = best
    .slice(0, MOST_NAMED)
    .map((action) => plain(names[action]))
    .join(", ");
  if (best.length === 1) return `<b>${named}</b> is best in ${percent(share)} of visits`;
  return `A tie: <b>${named}</b>${best.length > MOST_NAMED ? ` and ${best.length - MOST_NAMED} more` : ""}`;
}

function mapAxis(name, labels) {
  const step = Math.ceil(labels.length / MOST_TICKS);
  const tickvals = [...labels.keys()].filter((square) => square % step === 0);
  return {
    title: { text: plain(name.length > 40 ? `${name.slice(0, 39)}…` : name), standoff: 6 },
    tickvals,
    ticktext: tickvals.map((square) => plain(labels[square])),
    ticks: "",
    automargin: true,
    fixedrange: true,
    showgrid: false,
    zeroline: false,
  };
}
