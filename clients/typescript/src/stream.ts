import { Batch, type Entry, type Episode, runningGames, type Settle } from "./batch.js";
import { Code, outage, outOfTurn, pastLimit, type QportError, refused } from "./error.js";
import type { PlayRequest, PlayResponse } from "./gen/messages/qport/v1/learner.js";
import type { Schema } from "./schema.js";
import type { PlayCall, Transport } from "./transport.js";

export interface Session {
  transport: Transport;
  schema: Schema;
  /** The fields that are read from a call's first message. */
  header: PlayRequest;
  /** 0 once the server has forgotten it. */
  clientId: bigint;
  /** Asks for a new client id. */
  register(): Promise<bigint>;
}

const MAX_IN_FLIGHT = 4;
const MAX_WAITING = 131_072;
const NEAR_MILLISECONDS = 2;
const TICK_MILLISECONDS = 100;

// Promise.withResolvers, which Node.js 20 lacks, without a new closure for each step.
let settle: Settle;
const keepSettle = (resolve: Settle) => {
  settle = resolve;
};

/** Delivers entries in order and exactly once, over as many Play calls as that takes. */
export class Stream {
  unseen = 0;
  #call?: PlayCall;
  /** Unanswered batches, oldest first. The first #written of them are on the call. */
  #batches: Batch[] = [];
  #written = 0;
  #waiting = 0;
  #sequence = 0n;
  #running = new Set<Episode>();
  #near = false;
  #paused = false;
  #silentTicks = 0;
  #lastBreak = "it did not reply";
  #closing = false;
  #failure?: QportError;
  /** Nobody need wait for an ending, so the next call reports its refusal. */
  #refusedEnding?: QportError;
  #finish = () => {};
  readonly #finished = new Promise<void>((resolve) => {
    this.#finish = resolve;
  });
  readonly #ticker = setInterval(() => this.#tick(), TICK_MILLISECONDS);

  constructor(private readonly session: Session) {}

  /** Throws unless the stream can take another entry. */
  checkReady(): void {
    this.#report();
    if (this.#closing) throw outOfTurn("this agent is closed.");
    if (this.#waiting >= MAX_WAITING) {
      throw pastLimit("131,072 calls are waiting for the server. Await some before making more.");
    }
  }

  /** With `apart`, the entry does not join the calls before it. */
  submit(episode: Episode, entry: Entry, apart: boolean): Promise<string | undefined> {
    const outcome = new Promise<string | undefined>(keepSettle);
    this.#waiting++;
    const last = this.#batches.length > this.#written ? this.#batches.at(-1) : undefined;
    if (last && !apart && !last.inDoubt && last.add(episode, entry, settle)) return outcome;
    const batch = new Batch(++this.#sequence);
    batch.add(episode, entry, settle);
    this.#batches.push(batch);
    // The calls that the rest of this frame makes join the batch first.
    queueMicrotask(this.#pump);
    return outcome;
  }

  async close(): Promise<void> {
    this.#closing = true;
    this.#pump();
    await this.#finished;
    this.#report();
  }

  #report(): void {
    const error = this.#failure ?? this.#refusedEnding;
    this.#refusedEnding = undefined;
    if (error) throw error;
  }

  readonly #pump = (): void => {
    const { transport, schema, header, clientId } = this.session;
    if (this.#closing && this.#batches.length === 0) {
      if (this.#call) this.#call.finish();
      else this.#stop();
    }
    while (this.#mayWrite()) {
      const batch = this.#batches[this.#written++];
      const request = batch.request(schema, clientId);
      if (!this.#call) {
        Object.assign(request, header, { resume: runningGames([...this.#running], schema) });
        this.#call = transport.play(this.#answer, this.#broke);
      }
      batch.sentAt = performance.now();
      this.#call.send(request);
    }
  };

  /**
   * Holds the newest batch back for the last reply of a near server: that wait is short, and one
   * full request costs the server less than several small ones.
   */
  #mayWrite(): boolean {
    const ready = this.#batches.length - (this.#near && this.#written > 0 ? 1 : 0);
    return !this.#paused && this.#written < Math.min(ready, MAX_IN_FLIGHT);
  }

  readonly #answer = ({ actions = [], refusals = [], unseen = 0 }: PlayResponse): void => {
    const batch = this.#batches.shift();
    if (!batch) return;
    this.#written--;
    this.#waiting -= batch.episodes.length;
    this.#silentTicks = 0;
    this.#near ||= performance.now() - batch.sentAt < NEAR_MILLISECONDS;
    this.unseen += unseen;
    const errors = new Map(refusals.map((refusal) => [refusal.entry, refused(refusal)]));
    const { episodes, endings, settles } = batch;
    for (let index = 0; index < episodes.length; index++) {
      const episode = episodes[index];
      const error = errors.get(index);
      let action: string | undefined;
      if (episode.waitingIn === batch) episode.waitingIn = undefined;
      if (endings.has(index)) {
        this.#running.delete(episode);
        this.#refusedEnding ??= error;
      } else if (!error) {
        if (!episode.started) this.#running.add(episode);
        episode.advance(batch, index, actions[index]);
        action = this.session.schema.actions[episode.action];
      }
      settles[index](error ? Promise.reject(error) : action);
    }
    this.#pump();
  };

  readonly #broke = (why: QportError): void => {
    this.#call = undefined;
    this.#paused = true;
    this.#lastBreak = why.message;
    if (why.code === Code.UNAVAILABLE) {
      for (const batch of this.#batches.slice(0, this.#written)) batch.inDoubt = true;
    } else if (why.reason === "REASON_CLIENT_FORGOTTEN" && !this.#batches[0]?.inDoubt) {
      this.session.clientId = 0n;
    } else {
      this.#stop(why);
    }
    this.#written = 0;
    this.#pump();
    setTimeout(() => this.#retry().catch(this.#broke), TICK_MILLISECONDS);
  };

  async #retry(): Promise<void> {
    if (this.#batches.length > 0) this.session.clientId ||= await this.session.register();
    this.#paused = false;
    this.#pump();
  }

  /** Counts silence in ticks, so that time spent in a debugger or asleep is not held against it. */
  #tick(): void {
    const { server, patience } = this.session.transport;
    if (this.#waiting > 0 || this.#closing) this.#silentTicks++;
    if (this.#silentTicks * TICK_MILLISECONDS <= Math.max(patience, 1) * 1000) return;
    const message =
      `the qport server at ${server} has been away for ${patience} s. Everything that it ` +
      `answered is stored. Start it again and open a new agent. (${this.#lastBreak})`;
    this.#stop(this.#waiting > 0 ? outage(message) : undefined);
  }

  #stop(failure?: QportError): void {
    this.#failure ??= failure;
    for (const batch of this.#batches.splice(0)) {
      for (const fail of batch.settles) fail(Promise.reject(this.#failure));
    }
    clearInterval(this.#ticker);
    this.session.transport.close();
    this.#finish();
  }
}
