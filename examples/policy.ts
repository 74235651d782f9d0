// Plays a policy from `qport export TABLE --policy`, with no server and no dependencies.
type Feature = { name: string; count?: number; bins?: { edges: number[] } };
type Observation = Readonly<Record<string, number | boolean>> | string;
type PolicyFile = {
  format: string;
  version: number;
  features: Feature[];
  actions: string[];
  softmax: boolean;
  states?: { state: number[] | string; values: number[] }[];
  network?: Network;
};
type Network = {
  inputs: { feature: number; equals?: number; minus?: number; offset?: number; scale?: number }[];
  layers: { weights: number[][]; biases: number[] }[];
  support: number[];
  unit: number;
};

const VERSIONS = [1, 2];
const NETWORK_VERSION = 2;

/** Takes the parsed JSON of an export. It, and each function that it returns, may throw RangeError. */
export function loadPolicy(file: PolicyFile) {
  if (file?.format !== "qport-policy" && file?.format !== "qport-table") {
    throw new RangeError("This is not a policy. Pass the parsed JSON that `qport export` wrote.");
  }
  if (!VERSIONS.includes(file.version)) {
    throw new RangeError(`The policy has version ${file.version}. Use a newer qport's reader.`);
  }
  check(file);
  const { features, actions, softmax, states = [] } = file;
  const network = file.version === NETWORK_VERSION ? file.network : undefined;
  const table = new Map(states.map(({ state, values }) => [String(state), values]));

  function stateOf(seen: Observation): number[] | string {
    if (features.length > 0) return features.map((each) => binOf(each, numberOf(each, seen)));
    if (typeof seen === "string" && seen) return seen;
    throw new RangeError(`This policy needs a state's name, not ${JSON.stringify(seen)}.`);
  }

  /** How the policy rates each action: all zero in a state that a table never saw. */
  function values(seen: Observation): readonly number[] {
    if (network) return networkValues(network, features.map((each) => numberOf(each, seen)));
    return table.get(String(stateOf(seen))) ?? actions.map(() => 0);
  }

  function probabilities(seen: Observation, legal: readonly string[] = actions): number[] {
    const rated = values(seen);
    const allowed = actions.map(() => -Infinity);
    for (const name of legal) {
      const at = actions.indexOf(name);
      if (at < 0) throw new RangeError(`Action "${name}" is not one of ${actions.join(", ")}.`);
      allowed[at] = rated[at];
    }
    if (legal.length === 0) throw new RangeError("No action is legal. Allow one.");
    const best = Math.max(...allowed);
    const weights = allowed.map((value) => (softmax ? Math.exp(value - best) : +(value === best)));
    const total = sum(weights);
    return weights.map((weight) => weight / total);
  }

  /** `draw`, from 0 to 1, breaks ties, and picks the action of a policy that is itself random. */
  function act(seen: Observation, legal: readonly string[] = actions, draw = Math.random()) {
    const chances = probabilities(seen, legal);
    const drawn = chances.findIndex((chance) => (draw -= chance) < 0);
    return actions[drawn < 0 ? chances.indexOf(Math.max(...chances)) : drawn];
  }
  return { actions, stateOf, values, probabilities, act };
}

/** Finds what an edit may have broken, so that playing cannot fail. */
function check({ version, features, actions, softmax, states, network }: PolicyFile): void {
  const isFeature = ({ name, count = 1, bins = { edges: [] } }: Feature) =>
    isText(name) && Number.isInteger(count) && all(bins?.edges, Number.isFinite);
  need("actions", all(actions, isText) && actions.length > 0);
  need("features", all(features, isFeature));
  need("softmax", softmax === undefined || typeof softmax === "boolean");
  const isState = (state: number[] | string) =>
    features.length > 0 ? all(state as number[], Number.isInteger, features.length) : isText(state);
  const rows = states === undefined && version === NETWORK_VERSION ? [] : states;
  need("states", all(rows, (row) => isState(row.state)));
  need("values", all(rows, (row) => all(row.values, Number.isFinite, actions.length)));
  if (version === NETWORK_VERSION) checkNetwork(Object(network), features.length, actions.length);
}

function checkNetwork(network: Network, features: number, actions: number): void {
  const { inputs, layers, support, unit } = network;
  const isKnown = (at: number) => Number.isInteger(at) && at >= 0 && at < features;
  const fits32Bits = (x: number) => Number.isFinite(x) && Number.isFinite(Math.fround(x));
  const isInput = ({ feature, minus = feature, equals, offset, scale }: Network["inputs"][0]) =>
    [feature, minus].every(isKnown) &&
    (equals === undefined ? [offset, scale] : [equals]).every(Number.isFinite);
  need("network", all(inputs, isInput) && all(layers, Boolean) && layers.length > 0);
  let width = inputs.length;
  for (const { weights, biases } of layers) {
    need("biases", all(biases, fits32Bits) && biases.length > 0);
    need("weights", all(weights, (row) => all(row, fits32Bits, biases.length), width));
    width = biases.length;
  }
  need("support", all(support, fits32Bits) && support.length > 0);
  need("actions", width === actions * (1 + support.length));
  need("unit", Number.isFinite(unit) && unit > 0);
}

function need(part: string, holds: boolean): void {
  if (!holds) throw new RangeError(`The policy is damaged at "${part}". Export it again.`);
}

/** Whether this is a list, of that length if one is given, whose items all pass. */
function all<T>(list: T[] | undefined, passes: (item: T) => boolean, length = list?.length) {
  return Array.isArray(list) && list.length === length && list.every((x) => x != null && passes(x));
}

function isText(value: unknown): boolean {
  return typeof value === "string";
}

function numberOf({ name, count }: Feature, seen: Observation): number {
  const given = Object(seen)[name];
  const x = typeof given === "boolean" ? +given : given;
  if (count ? Number.isInteger(x) && x >= 0 && x < count : Number.isFinite(x)) return x;
  const rule = count ? `a whole number from 0 to ${count - 1}` : "a finite number";
  throw new RangeError(`Feature "${name}" is ${given}, but it must be ${rule}.`);
}

function binOf({ bins }: Feature, x: number): number {
  return bins ? bins.edges.filter((edge) => x >= edge).length : x;
}

/** Takes the raw number of each feature. docs/export.md gives the formulas. */
function networkValues({ inputs, layers, support, unit }: Network, x: number[]): number[] {
  let signal = inputs.map(({ feature, equals, minus, offset = 0, scale = 1 }) => {
    if (equals !== undefined) return +(x[feature] === equals);
    const scaled = (x[feature] - (minus === undefined ? 0 : x[minus]) - offset) * scale;
    return Number.isFinite(scaled) ? scaled / (1 + Math.abs(scaled)) : Math.sign(scaled);
  });
  for (const layer of layers) {
    const sums = layer.biases.slice();
    for (let from = 0; from < signal.length; from++) {
      const input = signal[from];
      const row = layer.weights[from];
      if (input !== 0) for (let to = 0; to < sums.length; to++) sums[to] += input * row[to];
    }
    const norm = Math.sqrt(sum(sums.map((z) => z * z)) / sums.length + 1e-5);
    signal = layer === layers[layers.length - 1] ? sums : sums.map((z) => Math.max(z, 0) / norm);
  }
  const values = [];
  for (let at = 0; at < signal.length; at += 1 + support.length) {
    const logits = signal.slice(at + 1, at + 1 + support.length);
    const highest = Math.max(...logits);
    const odds = logits.map((logit) => Math.exp(logit - highest));
    values.push(unit * (signal[at] + sum(odds.map((each, k) => each * support[k])) / sum(odds)));
  }
  return values;
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, each) => total + each);
}
