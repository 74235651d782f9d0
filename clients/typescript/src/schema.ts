import { QportError, type ReasonName } from "./error.js";
import type { Feature, Observations } from "./gen/messages/qport/v1/learner.js";

/** By name: `Number` for a real number, the edges that cut one into bins, or a count from 0. */
export type Features = Record<string, NumberConstructor | readonly number[] | number>;

/** A value for each feature, or the state's name if the table has no features. */
export type Observation<F extends Features> = [keyof F] extends [never]
  ? string
  : { readonly [Name in keyof F]: number | boolean };

/** An observation as it travels. `legal` has a flag for each action; without it all are allowed. */
export interface Seen {
  features: number[];
  key?: string;
  legal?: boolean[];
}

/** Observations, gathered as columns. */
export class Rows {
  readonly #features: number[] = [];
  readonly #keys: string[] = [];
  readonly #masks: Seen["legal"][] = [];

  push({ features, key, legal }: Seen): void {
    for (const value of features) this.#features.push(value);
    if (key !== undefined) this.#keys.push(key);
    this.#masks.push(legal);
  }

  copy(row: number, into: Seen): void {
    const width = this.#features.length / this.#masks.length;
    for (let at = 0; at < width; at++) into.features[at] = this.#features[row * width + at];
    into.key = this.#keys.at(row);
    into.legal = this.#masks[row];
  }

  columns({ actions }: Schema): Observations {
    const anything = this.#masks.some(Boolean) && actions.map(() => true);
    const legal = anything ? this.#masks.flatMap((mask) => mask ?? anything) : [];
    return { features: this.#features, keys: this.#keys, legal };
  }
}

/** Turns names into columns. Whether their values are allowed is for the server to say. */
export class Schema {
  readonly features: Feature[];
  /** Holds the place of an observation that the server does not read. */
  readonly blank: Seen;
  readonly #seen: Seen = { features: [] };
  readonly #names: string[];
  readonly #actionIndex: Map<string, number>;

  constructor(
    features: Features,
    readonly actions: string[],
  ) {
    this.features = Object.entries(features).map(([name, kind]) => {
      if (kind === Number) return { name, real: true };
      if (Array.isArray(kind)) return { name, bins: { edges: [...kind] } };
      if (typeof kind === "number" && kind >>> 0 === kind) return { name, count: kind };
      throw new QportError(`feature "${name}" needs Number, edges or a count, not ${shown(kind)}.`);
    });
    this.#names = Object.keys(features);
    this.blank =
      this.#names.length > 0 ? { features: this.#names.map(() => 0) } : { features: [], key: "" };
    this.#actionIndex = new Map(actions.map((name, index) => [name, index]));
  }

  /** The result is overwritten by the next call. */
  see(observation: unknown, legal?: readonly string[]): Seen {
    const seen = this.#seen;
    seen.legal = legal && this.#mask(legal);
    for (let at = 0; at < this.#names.length; at++) {
      const name = this.#names[at];
      seen.features[at] = numberOf(name, Object(observation)[name], "REASON_BAD_OBSERVATION");
    }
    if (this.#names.length > 0) return seen;
    if (typeof observation !== "string") {
      const message = `a table without features needs a string, not ${shown(observation)}.`;
      throw new QportError(message, "REASON_BAD_OBSERVATION");
    }
    seen.key = observation;
    return seen;
  }

  #mask(legal: readonly string[]): boolean[] {
    const mask = this.actions.map(() => false);
    for (const name of legal) {
      const index = this.#actionIndex.get(name);
      if (index === undefined) {
        const message = `action "${name}" is not one of ${this.actions.join(", ")}.`;
        throw new QportError(message, "REASON_BAD_ACTION");
      }
      mask[index] = true;
    }
    return mask;
  }
}

/** Plain JavaScript would turn null, or "", into 0 without a word. */
export function numberOf(name: string, value: unknown, reason: ReasonName): number {
  if (typeof value === "number" || typeof value === "boolean") return Number(value);
  throw new QportError(`"${name}" must be a number, not ${shown(value)}.`, reason);
}

/** Plain JavaScript has no compiler to catch a misspelt option, or a reward given in its place. */
export function checkNames<Options>(options: Options, known: readonly string[]): Options {
  if (typeof options !== "object" || options === null) {
    throw new QportError(`expected an object such as { ${known[0]} }, not ${shown(options)}.`);
  }
  for (const name in options) {
    if (!known.includes(name)) {
      throw new QportError(`option "${name}" is not one of ${known.join(", ")}.`);
    }
  }
  return options;
}

function shown(value: unknown): string {
  return typeof value === "string" ? `"${value}"` : String(value);
}
