import { connect } from "#transport";
import { type Entry, Episode } from "./batch.js";
import { outOfTurn, pastLimit, QportError } from "./error.js";
import { Algorithm, type OpenTableResponse, Settings } from "./gen/messages/qport/v1/learner.js";
import { checkNames, type Features, numberOf, type Observation, Schema } from "./schema.js";
import { Stream } from "./stream.js";
import type { ConnectionOptions } from "./transport.js";

/** Tells apart the games, or the characters of one game, that share an agent. */
export type GameId = number | string;

export interface AgentOptions<F extends Features, A extends string> extends ConnectionOptions {
  /** Leave these out to name each state with a string. */
  features?: F;
  actions: readonly A[];
  /** Such as "planner" or "network". An existing table keeps its own if this is left out. */
  learner?: string;
  /** Such as `{ discount: 0.9 }`. */
  settings?: Omit<Settings, "algorithm">;
  /** Follow the learned policy without exploring, and learn nothing. The table must exist. */
  evaluate?: boolean;
  /** Makes the random choices of this agent, and of a table that it creates, repeatable. */
  seed?: number;
  /** Labels this agent's episodes in charts. Defaults to the table's name. */
  label?: string;
}

export interface Step<A extends string> {
  /** What the game's previous action earned. */
  reward?: number;
  /** The actions allowed now. Leave it out to allow all. */
  legal?: readonly A[];
  game?: GameId;
}

export interface Ending {
  /** Numbers to chart for the whole episode, such as the damage dealt. */
  figures?: Record<string, number>;
  game?: GameId;
}

const MAX_GAMES = 65_536;
const STEP = ["reward", "legal", "game"];
const TABLE = ["features", "actions", "learner", "settings", "evaluate", "seed", "label"];
const CONNECTION = ["server", "token", "ca", "patience"];
const WAYS_OUT: Record<string, string> = {
  REASON_TABLE_DIFFERS: " The name is the first argument of Agent.open.",
  REASON_SETTING_DIFFERS: " It was given in the option `settings`.",
};

/**
 * Plays any number of games that learn into one table.
 *
 * No method blocks, and calls made in the same frame travel together. A bad call fails alone: at
 * once for a wrong name or type, and otherwise when the server answers. Endings need not be
 * awaited: `close` delivers them, and the next call throws if one was refused. If the server is
 * lost for good, the waiting promises reject, and so does every later call.
 */
export class Agent<F extends Features, A extends string> {
  /** Whether opening made the table. */
  readonly created: boolean;
  /** How many transitions the table had learned from when it was opened. */
  readonly transitions: number;
  readonly #schema: Schema;
  readonly #stream: Stream;
  readonly #episodes = new Map<GameId, Episode>();
  #lastId = 0n;

  private constructor(schema: Schema, stream: Stream, opened: OpenTableResponse) {
    this.#schema = schema;
    this.#stream = stream;
    this.created = Boolean(opened.created);
    this.transitions = Number(opened.transitions);
  }

  /** Creates the table, or joins it if it exists with the same features and actions. */
  static async open<const A extends string, const F extends Features = Record<never, never>>(
    table: string,
    options: AgentOptions<F, A>,
  ): Promise<Agent<F, A>> {
    const { evaluate, label = table } = checkNames(options, [...TABLE, ...CONNECTION]);
    const seed = seedOf(options);
    const schema = new Schema(options.features ?? {}, [...options.actions]);
    const { features, actions } = schema;
    const settings = { seed, ...settingsOf(options) };
    const request = { table, features, actions, settings, registerClient: true };
    const transport = connect(options);
    const opened = await transport.openTable({ ...request, mustExist: evaluate }).catch((error) => {
      transport.close();
      error.message += WAYS_OUT[error.reason] ?? "";
      throw error;
    });
    const run = { id: BigInt(Math.floor(Math.random() * 2 ** 53)), game: label };
    const stream = new Stream({
      transport,
      schema,
      header: { table, evaluate, seed, run, refuseInReply: true },
      clientId: opened.clientId as bigint,
      register: async () =>
        (await transport.openTable({ ...request, mustExist: true })).clientId as bigint,
    });
    return new Agent(schema, stream, opened);
  }

  /** In an evaluation, how many actions were chosen in a state unlike any learned from. */
  get unseen(): number {
    return this.#stream.unseen;
  }

  /** Reports what the game sees and what it earned, and asks for its next action. */
  act(observation: Observation<F>, step: Step<A> = {}): Promise<A> {
    const { reward = 0, legal, game = 0 } = checkNames(step, STEP);
    const seen = this.#schema.see(observation, legal);
    return this.#send(game, { seen, reward }) as Promise<A>;
  }

  /** The episode ended by the game's own rules, so nothing follows this reward. */
  end(reward = 0, ending: Ending = {}): Promise<void> {
    const { game = 0 } = checkNames(ending, ["figures", "game"]);
    const figures = figuresOf(ending);
    return this.#finish(game, { seen: this.#schema.blank, reward, figures, ending: "terminated" });
  }

  /** The episode was cut short, by a time limit say, so its last state keeps its value. */
  truncate(observation: Observation<F>, step: Step<A> & Ending = {}): Promise<void> {
    const { reward = 0, legal, game = 0 } = checkNames(step, [...STEP, "figures"]);
    const seen = this.#schema.see(observation, legal);
    return this.#finish(game, { seen, reward, figures: figuresOf(step), ending: "truncated" });
  }

  /** The game broke, so nothing is learned from its last action. */
  abandon(game: GameId = 0): Promise<void> {
    if (!this.#episodes.has(game)) return Promise.resolve();
    return this.#finish(game, { seen: this.#schema.blank, reward: 0, ending: "abandoned" });
  }

  /** Delivers every call made so far, and abandons the episodes that are still running. */
  close(): Promise<void> {
    return this.#stream.close();
  }

  #finish(game: GameId, entry: Entry): Promise<void> {
    const stored = this.#send(game, entry) as Promise<void>;
    stored.catch(() => {}); // If nobody awaits this one, the next call reports the failure.
    this.#episodes.delete(game);
    return stored;
  }

  #send(game: GameId, entry: Entry): Promise<string | undefined> {
    entry.reward = numberOf("reward", entry.reward, "REASON_BAD_REWARD");
    this.#stream.checkReady();
    // A lone game's calls each get a request, so that timing cannot change a seeded run.
    const apart = this.#episodes.size === 0;
    const episode = this.#episodes.get(game) ?? this.#start(game);
    if (episode.waitingIn && !entry.ending) {
      throw outOfTurn(
        `game ${game} is still waiting for its last action. Await it, or use another id.`,
      );
    }
    return this.#stream.submit(episode, entry, apart);
  }

  #start(game: GameId): Episode {
    if (this.#episodes.size >= MAX_GAMES) {
      throw pastLimit("65,536 games are in mid-episode. End or abandon those that are over.");
    }
    const episode = new Episode(++this.#lastId);
    this.#episodes.set(game, episode);
    return episode;
  }
}

const NO_FIGURES = new Map<string, number>();

function figuresOf({ figures }: Ending): Map<string, number> {
  if (!figures) return NO_FIGURES;
  const names = Object.keys(figures);
  return new Map(names.map((name) => [name, numberOf(name, figures[name], "REASON_BAD_FIGURE")]));
}

function seedOf({ seed }: AgentOptions<Features, string>): bigint | undefined {
  if (seed === undefined) return undefined;
  if (Number.isSafeInteger(seed) && seed >= 0) return BigInt(seed);
  throw new QportError(`the seed must be a whole number from 0, not ${seed}.`);
}

function settingsOf({ learner, settings = {} }: AgentOptions<Features, string>): Settings {
  const { algorithm: _, ...blank } = Settings.decode(new Uint8Array());
  checkNames(settings, Object.keys(blank));
  if (learner === undefined) return settings;
  const learners = Object.keys(Algorithm).map((name) =>
    name.replace("ALGORITHM_", "").toLowerCase().replaceAll("_", "-"),
  );
  const algorithm = Object.values(Algorithm)[learners.indexOf(learner)];
  if (algorithm) return { ...settings, algorithm };
  throw new QportError(`learner "${learner}" is not one of ${learners.slice(1).join(", ")}.`);
}
