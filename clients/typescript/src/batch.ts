import { Observations, PlayRequest, type RunningGames } from "./gen/qport/v1/learner.js";
import type { Schema, Seen } from "./schema.js";

/** One episode of one game. Each has its own id, so an ending and a new start share a request. */
export class Episode {
  /** The batch that holds its latest call, until that is answered. */
  waitingIn?: Batch;
  // How it stood after its last reply.
  seen?: Seen;
  action = 0;
  score = 0;
  steps = 0n;

  constructor(readonly id: bigint) {}
}

/** One call of a game. */
export interface Entry {
  episode: Episode;
  seen: Seen;
  reward: number;
  ending?: "terminated" | "truncated" | "abandoned";
  figures?: Record<string, number>;
  resolve(action: string): void;
  reject(error: Error): void;
}

// With the most features and actions that a table may have, this stays under the message limit.
const MAX_ENTRIES = 4096;

/** The entries of one request. */
export class Batch {
  readonly entries: Entry[] = [];
  /** It was on a stream that broke, so the server may have learned it. */
  inDoubt = false;
  #figureNames?: string[];

  constructor(readonly sequence: bigint) {}

  /** Adds an entry if it fits: an episode appears once, and all endings name the same figures. */
  add(entry: Entry): boolean {
    if (this.entries.length === MAX_ENTRIES || entry.episode.waitingIn === this) return false;
    if (entry.figures) {
      const names = Object.keys(entry.figures).sort();
      this.#figureNames ??= names;
      if (names.join("\n") !== this.#figureNames.join("\n")) return false;
    }
    this.entries.push(entry);
    entry.episode.waitingIn = this;
    return true;
  }

  request(schema: Schema, clientId: bigint): PlayRequest {
    const { entries } = this;
    const flags = (ending: Entry["ending"]) => {
      const column = entries.map((entry) => entry.ending === ending);
      return column.includes(true) ? column : [];
    };
    return {
      ...PlayRequest.create({ stamp: { clientId, sequence: this.sequence } }),
      ...observations(
        entries.map((entry) => entry.seen),
        schema,
      ),
      gameIds: entries.map((entry) => entry.episode.id),
      rewards: entries.map((entry) => entry.reward),
      terminated: flags("terminated"),
      truncated: flags("truncated"),
      abandoned: flags("abandoned"),
      figures: (this.#figureNames ?? []).map((name) => ({
        name,
        values: entries.map((entry) => entry.figures?.[name] ?? 0),
      })),
    };
  }
}

/** Describes unfinished episodes to a new stream. */
export function runningGames(episodes: Episode[], schema: Schema): RunningGames {
  return {
    gameIds: episodes.map((episode) => episode.id),
    observations: observations(
      episodes.map((episode) => episode.seen as Seen),
      schema,
    ),
    actions: episodes.map((episode) => episode.action),
    scores: episodes.map((episode) => episode.score),
    steps: episodes.map((episode) => episode.steps),
  };
}

function observations(rows: Seen[], schema: Schema): Observations {
  const columns = Observations.create();
  const anything = rows.some((row) => row.legal) ? schema.actions.map(() => true) : undefined;
  for (const row of rows) {
    if (row.features.length === 0) columns.keys.push(row.key);
    for (const value of row.features) columns.features.push(value);
    if (anything) columns.legal.push(...(row.legal ?? anything));
  }
  return columns;
}
