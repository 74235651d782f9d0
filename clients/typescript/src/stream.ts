import { type ClientDuplexStream, status } from "@grpc/grpc-js";
import { Batch, type Entry, type Episode, runningGames } from "./batch.js";
import { type Connection, refusalOf } from "./connection.js";
import { QportError } from "./error.js";
import type { PlayRequest, PlayResponse } from "./gen/qport/v1/learner.js";
import type { Schema } from "./schema.js";

/** The fields that are read from a stream's first message. */
export type Header = Pick<PlayRequest, "table" | "evaluate" | "seed" | "run">;

const MAX_IN_FLIGHT = 4;
const MAX_WAITING = 131_072;
const TICK_SECONDS = 0.1;
// What a server that stops, or a connection that drops, looks like from here.
const BROKEN = [status.UNAVAILABLE, status.CANCELLED, status.OK];

/** Delivers entries in order and exactly once, over as many Play streams as that takes. */
export class Stream {
  unseen = 0;
  #call?: ClientDuplexStream<PlayRequest, PlayResponse>;
  /** Unanswered batches, oldest first. The first #written of them are on the call. */
  #batches: Batch[] = [];
  #written = 0;
  #waiting = 0;
  #sequence = 0n;
  #running = new Set<Episode>();
  /** After a break: "resting" until the next tick, or "registering" for a new client id. */
  #pause?: "resting" | "registering";
  #forgotten = false;
  #silentSeconds = 0;
  #lastBreak = "it did not reply";
  #closing = false;
  #failure?: QportError;
  #finish = () => {};
  readonly #finished = new Promise<void>((resolve) => {
    this.#finish = resolve;
  });
  readonly #ticker = setInterval(() => this.#tick(), TICK_SECONDS * 1000);

  constructor(
    private readonly connection: Connection,
    private readonly schema: Schema,
    private readonly header: Header,
    private clientId: bigint,
    private readonly register: () => Promise<bigint>,
  ) {}

  /** Throws unless the stream can take another entry. */
  checkReady(): void {
    if (this.#failure) throw this.#failure;
    if (this.#closing) throw new QportError("this agent is closed.", status.FAILED_PRECONDITION);
    if (this.#waiting >= MAX_WAITING) {
      const message = "131,072 calls are waiting for the server. Await some before making more.";
      throw new QportError(message, status.RESOURCE_EXHAUSTED);
    }
  }

  /** With `apart`, the entry does not join the calls before it. */
  submit(entry: Entry, apart: boolean): void {
    this.#waiting++;
    const last = this.#batches.length > this.#written ? this.#batches.at(-1) : undefined;
    if (last && !apart && !last.inDoubt && last.add(entry)) return;
    const batch = new Batch(++this.#sequence);
    batch.add(entry);
    this.#batches.push(batch);
    // The calls that the rest of this frame makes join the batch first.
    process.nextTick(() => this.#pump());
  }

  async close(): Promise<void> {
    this.#closing = true;
    this.#pump();
    await this.#finished;
    if (this.#failure) throw this.#failure;
  }

  #pump(): void {
    if (this.#closing && this.#batches.length === 0) {
      if (this.#call) this.#call.end();
      else this.#stop();
    }
    while (!this.#pause && this.#written < Math.min(this.#batches.length, MAX_IN_FLIGHT)) {
      const request = this.#batches[this.#written++].request(this.schema, this.clientId);
      if (!this.#call) {
        Object.assign(request, this.header);
        if (this.#running.size > 0) request.resume = runningGames([...this.#running], this.schema);
        this.#call = this.connection.client.play(this.connection.metadata);
        this.#call.on("data", (reply) => this.#answer(reply));
        this.#call.on("error", () => {}); // The status says the same.
        this.#call.on("status", (ended) => this.#broke(refusalOf(ended)));
      }
      this.#call.write(request);
    }
  }

  #answer(reply: PlayResponse): void {
    const batch = this.#batches.shift();
    if (!batch) return;
    this.#written--;
    this.#waiting -= batch.entries.length;
    this.#silentSeconds = 0;
    this.unseen += reply.unseen;
    batch.entries.forEach(({ episode, seen, reward, ending, resolve }, index) => {
      if (episode.seen) {
        episode.score += reward;
        episode.steps++;
      } else {
        this.#running.add(episode);
      }
      if (ending) this.#running.delete(episode);
      episode.seen = seen;
      episode.action = reply.actions[index];
      episode.waitingIn = episode.waitingIn === batch ? undefined : episode.waitingIn;
      resolve(this.schema.actions[episode.action]);
    });
    this.#pump();
  }

  #broke(reason: QportError): void {
    const { code, message } = reason;
    this.#call?.removeAllListeners("data");
    this.#call = undefined;
    if (code === status.FAILED_PRECONDITION && !this.#batches[0]?.inDoubt) {
      this.#forgotten = true;
    } else if (BROKEN.includes(code) || message.includes("RST_STREAM")) {
      for (const batch of this.#batches.slice(0, this.#written)) batch.inDoubt = true;
    } else {
      this.#stop(reason);
    }
    this.#written = 0;
    this.#lastBreak = message;
    this.#pause = "resting";
    this.#pump();
  }

  /** Counts silence in ticks, so that time spent in a debugger or asleep is not held against it. */
  #tick(): void {
    if (this.#batches.length > 0 || this.#closing) this.#silentSeconds += TICK_SECONDS;
    if (this.#silentSeconds > this.connection.patience) {
      const { server, patience } = this.connection;
      const message =
        `the qport server at ${server} has been away for ${patience} s. Everything that it ` +
        `answered is stored. Start it again and open a new agent. (${this.#lastBreak})`;
      this.#stop(this.#waiting > 0 ? new QportError(message, status.UNAVAILABLE) : undefined);
    } else if (this.#pause === "resting") {
      void this.#retry();
    }
  }

  async #retry(): Promise<void> {
    try {
      if (this.#forgotten) {
        this.#pause = "registering";
        this.clientId = await this.register();
        this.#forgotten = false;
      }
      this.#pause = undefined;
      this.#pump();
    } catch (error) {
      const refusal = error as QportError;
      if (refusal.code === status.UNAVAILABLE) this.#pause = "resting";
      else this.#stop(refusal);
    }
  }

  #stop(failure?: QportError): void {
    this.#failure ??= failure;
    for (const batch of this.#batches.splice(0)) {
      for (const entry of batch.entries) entry.reject(this.#failure as QportError);
    }
    clearInterval(this.#ticker);
    this.#call?.cancel();
    this.connection.client.close();
    this.#finish();
  }
}
