import { inspect } from "node:util";
import { QportError } from "./error.js";
import type { Feature } from "./gen/qport/v1/learner.js";

/** By name: a count, for a whole number from 0 to count - 1, or the edges that cut a real one. */
export type Features = Record<string, number | readonly number[]>;

/** A value for each feature, or the state's name if the table has no features. */
export type Observation<F extends Features> = [keyof F] extends [never]
  ? string
  : { readonly [Name in keyof F]: number | boolean };

/** An observation as it travels. `legal` has a flag for each action; without it all are allowed. */
export interface Seen {
  features: number[];
  key: string;
  legal?: boolean[];
}

const MAX_KEY_BYTES = 1024;

/**
 * Turns names into columns. The server checks all this too, but a request that it refuses ends
 * the stream for every game, while a mistake caught here costs only the call that made it.
 */
export class Schema {
  readonly features: Feature[];
  /** Holds the place of an observation that the server does not read. */
  readonly blank: Seen;
  readonly #actionIndex: Map<string, number>;

  constructor(
    features: Features,
    readonly actions: readonly string[],
  ) {
    this.features = Object.entries(features).map(([name, kind]) => {
      if (Array.isArray(kind)) return { name, bins: { edges: [...kind] } };
      if (isBelow(kind, 2 ** 32)) return { name, count: kind };
      throw new QportError(`feature "${name}" needs a count or edges, not ${inspect(kind)}.`);
    });
    this.blank = { features: this.features.map(() => 0), key: "" };
    this.#actionIndex = new Map(actions.map((name, index) => [name, index]));
  }

  see(observation: unknown, legal?: readonly string[]): Seen {
    const keyed = this.features.length === 0;
    return {
      features: keyed ? [] : this.#values(Object(observation)),
      key: keyed ? checkKey(observation) : "",
      legal: legal && this.#mask(legal),
    };
  }

  #values(observation: Record<string, unknown>): number[] {
    return this.features.map(({ name, count }) => {
      const given = observation[name];
      const value = typeof given === "boolean" ? Number(given) : given;
      if (count === undefined ? Number.isFinite(value) : isBelow(value, count)) {
        return value as number;
      }
      const rule =
        count === undefined ? "a finite number" : `a whole number from 0 to ${count - 1}`;
      throw new QportError(`feature "${name}" must be ${rule}, not ${inspect(given)}.`);
    });
  }

  #mask(legal: readonly string[]): boolean[] {
    if (legal.length === 0) {
      throw new QportError("no action is legal. Allow one, or end the episode.");
    }
    const mask = this.actions.map(() => false);
    for (const name of legal) {
      const index = this.#actionIndex.get(name);
      if (index === undefined) {
        throw new QportError(`action "${name}" is not one of ${this.actions.join(", ")}.`);
      }
      mask[index] = true;
    }
    return mask;
  }
}

/** Returns a reward or a figure, if the contract allows it. */
export function checkAmount(what: string, value: number): number {
  if (typeof value === "number" && Math.abs(value) <= 1e100) return value;
  throw new QportError(`${what} must be a number from -1e100 to 1e100, not ${inspect(value)}.`);
}

/** Plain JavaScript has no compiler to catch a misspelt option, or a reward given in its place. */
export function checkNames<Options>(options: Options, known: readonly string[]): Options {
  if (typeof options !== "object" || options === null) {
    throw new QportError(`expected an object such as { ${known[0]} }, not ${inspect(options)}.`);
  }
  for (const name in options) {
    if (!known.includes(name)) {
      throw new QportError(`option "${name}" is not one of ${known.join(", ")}.`);
    }
  }
  return options;
}

function checkKey(key: unknown): string {
  if (typeof key === "string" && key && Buffer.byteLength(key) <= MAX_KEY_BYTES) return key;
  const given = inspect(key, { maxStringLength: 40 });
  throw new QportError(`a table without features needs a key of 1 to 1,024 bytes, not ${given}.`);
}

function isBelow(value: unknown, count: number): value is number {
  return typeof value === "number" && Number.isInteger(value) && value >= 0 && value < count;
}
