import { randomBytes } from "node:crypto";
import { status } from "@grpc/grpc-js";
import { type Entry, Episode } from "./batch.js";
import { Connection, type ConnectionOptions } from "./connection.js";
import { QportError } from "./error.js";
import {
  Algorithm,
  OpenTableRequest,
  type OpenTableResponse,
  Settings,
} from "./gen/qport/v1/learner.js";
import { checkAmount, checkNames, type Features, type Observation, Schema } from "./schema.js";
import { Stream } from "./stream.js";

/** Tells apart the games, or the characters of one game, that share an agent. */
export type GameId = number | string;

export interface AgentOptions<F extends Features, A extends string> extends ConnectionOptions {
  /** Leave these out to name each state with a string. */
  features?: F;
  actions: readonly A[];
  /** Such as "q-learning" or "planner". An existing table keeps its own if this is left out. */
  learner?: string;
  /** Such as `{ discount: 0.9 }`. */
  settings?: Partial<Omit<Settings, "algorithm">>;
  /** Follow the learned policy without exploring, and learn nothing. The table must exist. */
  evaluate?: boolean;
  /** Makes this agent's random choices repeatable. */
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

/**
 * Plays any number of games that learn into one table.
 *
 * No method blocks, and calls made in the same frame travel together. A bad argument throws at
 * once and changes nothing. If the server is lost for good, the waiting promises reject, and so
 * does every later call. Endings need not be awaited: `close` delivers them.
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
    this.created = opened.created;
    this.transitions = Number(opened.transitions);
  }

  /** Creates the table, or joins it if it exists with the same features and actions. */
  static async open<const A extends string, const F extends Features = Record<never, never>>(
    table: string,
    options: AgentOptions<F, A>,
  ): Promise<Agent<F, A>> {
    const {
      evaluate = false,
      seed,
      label = table,
    } = checkNames(options, [...TABLE, ...CONNECTION]);
    if (seed !== undefined && !(Number.isSafeInteger(seed) && seed >= 0)) {
      throw new QportError(`the seed must be a whole number from 0, not ${seed}.`);
    }
    const schema = new Schema(options.features ?? {}, [...options.actions]);
    const request = OpenTableRequest.create({
      table,
      features: schema.features,
      actions: [...schema.actions],
      settings: settingsOf(options),
      registerClient: true,
      mustExist: evaluate,
    });
    const connection = new Connection(options);
    const opened = await connection.openTable(request).catch((error) => {
      connection.client.close();
      throw error;
    });
    const header = {
      table,
      evaluate,
      seed: seed === undefined ? undefined : BigInt(seed),
      run: { id: randomBytes(8).readBigUInt64LE(), game: label },
    };
    const register = async () =>
      (await connection.openTable({ ...request, mustExist: true })).clientId;
    const stream = new Stream(connection, schema, header, opened.clientId, register);
    return new Agent(schema, stream, opened);
  }

  /** In an evaluation, how many actions were chosen in a state never learned from. */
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
    const { figures = {}, game = 0 } = checkNames(ending, ["figures", "game"]);
    return this.#finish(game, { seen: this.#schema.blank, reward, figures, ending: "terminated" });
  }

  /** The episode was cut short, by a time limit say, so its last state keeps its value. */
  truncate(observation: Observation<F>, step: Step<A> & Ending = {}): Promise<void> {
    const { reward = 0, legal, figures = {}, game = 0 } = checkNames(step, [...STEP, "figures"]);
    const seen = this.#schema.see(observation, legal);
    return this.#finish(game, { seen, reward, figures, ending: "truncated" });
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

  #finish(game: GameId, call: Call): Promise<void> {
    call.figures &&= { ...call.figures };
    for (const [name, value] of Object.entries(call.figures ?? {})) {
      checkAmount(`figure "${name}"`, value);
    }
    const stored = this.#send(game, call).then(() => {});
    stored.catch(() => {}); // If nobody awaits this one, the next call reports the failure.
    this.#episodes.delete(game);
    return stored;
  }

  #send(game: GameId, { seen, reward, ending, figures }: Call): Promise<string> {
    checkAmount("a reward", reward);
    this.#stream.checkReady();
    // A lone game's calls each get a request, so that timing cannot change a seeded run.
    const apart = this.#episodes.size === 0;
    const episode = this.#episodes.get(game) ?? this.#start(game);
    if (episode.waitingIn && !ending) {
      const message = `game ${game} is still waiting for its last action. Await it, or use another id.`;
      throw new QportError(message, status.FAILED_PRECONDITION);
    }
    return new Promise((resolve, reject) => {
      this.#stream.submit({ episode, seen, reward, ending, figures, resolve, reject }, apart);
    });
  }

  #start(game: GameId): Episode {
    if (this.#episodes.size >= MAX_GAMES) {
      const message = "65,536 games are in mid-episode. End or abandon those that are over.";
      throw new QportError(message, status.RESOURCE_EXHAUSTED);
    }
    const episode = new Episode(++this.#lastId);
    this.#episodes.set(game, episode);
    return episode;
  }
}

type Call = Pick<Entry, "seen" | "reward" | "ending" | "figures">;

function settingsOf({ learner, settings = {} }: AgentOptions<Features, string>): Settings {
  const known = Object.keys(Settings.create()).filter((name) => name !== "algorithm");
  checkNames(settings, known);
  if (learner === undefined) return Settings.create(settings);
  const learners = Object.keys(Algorithm).map((name) => name.toLowerCase().replaceAll("_", "-"));
  const algorithm = Object.values(Algorithm)[learners.indexOf(learner)];
  if (!algorithm) {
    throw new QportError(`learner "${learner}" is not one of ${learners.slice(1).join(", ")}.`);
  }
  return Settings.create({ ...settings, algorithm });
}
