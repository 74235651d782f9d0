// Plays a policy from `qport export TABLE --policy`, with no server and no dependencies.
type Feature = { name: string; count?: number; bins?: { edges: number[] } };
type Observation = Record<string, number> | string;
type Entry = { state: number[] | string; values: number[] };
type PolicyFile = { features: Feature[]; actions: string[]; softmax: boolean; states: Entry[] };

function binOf({ name, count = 0, bins }: Feature, x: number): number {
  if (bins && Number.isFinite(x)) return bins.edges.filter((edge) => x >= edge).length;
  if (Number.isInteger(x) && x >= 0 && x < count) return x;
  throw new RangeError(`Feature "${name}" cannot be ${x}.`);
}

export function loadPolicy({ features, actions, softmax, states }: PolicyFile) {
  const table = new Map(states.map(({ state, values }) => [String(state), values]));
  const stateOf = (seen: Observation) =>
    typeof seen === "string" ? seen : features.map((feature) => binOf(feature, seen[feature.name]));

  function probabilities(seen: Observation, legal = actions): number[] {
    const values = table.get(String(stateOf(seen))) ?? actions.map(() => 0);
    const allowed = values.map((value, at) => (legal.includes(actions[at]) ? value : -Infinity));
    const best = Math.max(...allowed);
    if (best === -Infinity) throw new RangeError(`None of [${legal}] is an action.`);
    const weights = allowed.map((value) => (softmax ? Math.exp(value - best) : +(value === best)));
    const total = weights.reduce((sum, weight) => sum + weight);
    return weights.map((weight) => weight / total);
  }

  function act(seen: Observation, legal = actions, draw = Math.random()): string {
    const chances = probabilities(seen, legal);
    const drawn = chances.findIndex((chance) => (draw -= chance) < 0);
    return actions[drawn < 0 ? chances.indexOf(Math.max(...chances)) : drawn];
  }
  return { stateOf, probabilities, act };
}
