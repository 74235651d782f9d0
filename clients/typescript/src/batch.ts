import type { PlayRequest, RunningGames } from "./gen/messages/qport/v1/learner.js";
import { Rows, type Schema, type Seen } from "./schema.js";

/** One episode of one game. Each has its own id, so an ending and a new start share a request. */
export class Episode implements Seen {
  /** The batch that holds its latest call, until that is answered. */
  waitingIn?: Batch;
  // How it stood after the last step that the server took.
  started = false;
  features: number[] = [];
  key?: string;
  legal?: boolean[];
  action = 0;
  score = 0;
  steps = 0;

  constructor(readonly id: bigint) {}

  advance(batch: Batch, index: number, action: number): void {
    if (this.started) {
      this.score += batch.rewards[index];
      this.steps++;
    }
    this.started = true;
    batch.rows.copy(index, this);
    this.action = action;
  }
}

/** What one call of a game reports. */
export interface Entry {
  seen: Seen;
  reward: number;
  ending?: "terminated" | "truncated" | "abandoned";
  figures?: Map<string, number>;
}

/** Settles a call's promise: with an action, with nothing for an ending, or with a rejection. */
export type Settle = (outcome: string | undefined | Promise<never>) => void;

// With the most features and actions that a table may have, this stays under the message limit.
const MAX_ENTRIES = 4096;

/**
 * The entries of one request, as columns. An object for each waiting call would be copied by every
 * garbage collection, and so make a step cost more the more games there are.
 */
export class Batch {
  readonly episodes: Episode[] = [];
  readonly settles: Settle[] = [];
  readonly rewards: number[] = [];
  readonly rows = new Rows();
  /** The entries that end their episode, by position. */
  readonly endings = new Map<number, Entry>();
  /** It was on a stream that broke, so the server may have learned it. */
  inDoubt = false;
  sentAt = 0;
  #figureNames?: string[];

  constructor(readonly sequence: bigint) {}

  /** Adds an entry if it fits: an episode appears once, and all endings name the same figures. */
  add(episode: Episode, entry: Entry, settle: Settle): boolean {
    const { figures } = entry;
    if (this.episodes.length === MAX_ENTRIES || episode.waitingIn === this) return false;
    if (figures) {
      this.#figureNames ??= [...figures.keys()];
      const names = this.#figureNames;
      if (names.length !== figures.size || !names.every((name) => figures.has(name))) return false;
    }
    if (entry.ending) this.endings.set(this.episodes.length, entry);
    this.episodes.push(episode);
    this.settles.push(settle);
    this.rewards.push(entry.reward);
    this.rows.push(entry.seen);
    episode.waitingIn = this;
    return true;
  }

  request(schema: Schema, clientId: bigint): PlayRequest {
    return {
      ...this.rows.columns(schema),
      stamp: { clientId, sequence: this.sequence },
      gameIds: this.episodes.map((episode) => episode.id),
      rewards: this.rewards,
      terminated: this.#column(false, (entry) => entry.ending === "terminated"),
      truncated: this.#column(false, (entry) => entry.ending === "truncated"),
      abandoned: this.#column(false, (entry) => entry.ending === "abandoned"),
      figures: this.#figureNames?.map((name) => ({
        name,
        values: this.#column(0, (entry) => entry.figures?.get(name) ?? 0),
      })),
    };
  }

  /** A column that is read only where an episode ends. */
  #column<Value>(elsewhere: Value, read: (ending: Entry) => Value): Value[] {
    const column = Array(this.endings.size > 0 ? this.episodes.length : 0).fill(elsewhere);
    for (const [index, ending] of this.endings) column[index] = read(ending);
    return column;
  }
}

/** Describes unfinished episodes to a new stream. */
export function runningGames(episodes: Episode[], schema: Schema): RunningGames {
  const rows = new Rows();
  for (const episode of episodes) rows.push(episode);
  return {
    gameIds: episodes.map((episode) => episode.id),
    observations: rows.columns(schema),
    actions: episodes.map((episode) => episode.action),
    scores: episodes.map((episode) => episode.score),
    steps: episodes.map((episode) => BigInt(episode.steps)),
  };
}
