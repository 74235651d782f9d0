import type { QportError } from "./error.js";
import type {
  OpenTableRequest,
  OpenTableResponse,
  PlayRequest,
  PlayResponse,
} from "./gen/messages/qport/v1/learner.js";

export interface ConnectionOptions {
  /**
   * In Node.js HOST:PORT, by default QPORT_SERVER, then 127.0.0.1:50051.
   * In a browser the WebSocket door's address, by default ws://127.0.0.1:8052/v1.
   */
  server?: string;
  /** The server's token. In Node.js it defaults to QPORT_TOKEN. */
  token?: string;
  /** In Node.js: the path of the PEM certificate to trust, which turns TLS on. Defaults to QPORT_CA. */
  ca?: string;
  /** Seconds to wait for an absent server: at least 1. By default 60, and in a browser no limit. */
  patience?: number;
}

/** Carries messages through one of the server's doors. "#transport" is the one that fits the platform. */
export interface Transport {
  readonly server: string;
  readonly patience: number;
  openTable(request: OpenTableRequest): Promise<OpenTableResponse>;
  /** Starts a Play stream. `ended` is called once, and last: with an outage unless the server refused. */
  play(answered: (reply: PlayResponse) => void, ended: (why: QportError) => void): PlayCall;
  /** Drops whatever is still open. */
  close(): void;
}

export interface PlayCall {
  send(request: PlayRequest): void;
  /** Says that no more requests will come. */
  finish(): void;
}
