import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { isIP, isIPv4 } from "node:net";
import { checkServerIdentity } from "node:tls";
import {
  type ChannelCredentials,
  credentials,
  Metadata,
  type StatusObject,
  status,
} from "@grpc/grpc-js";
import { QportError } from "./error.js";
import {
  LearnerServiceClient,
  type OpenTableRequest,
  type OpenTableResponse,
} from "./gen/qport/v1/learner.js";

export interface ConnectionOptions {
  /** HOST:PORT. Defaults to QPORT_SERVER, then 127.0.0.1:50051. */
  server?: string;
  /** The server's token. Defaults to QPORT_TOKEN. */
  token?: string;
  /** The path of the PEM certificate to trust, which turns TLS on. Defaults to QPORT_CA. */
  ca?: string;
  /** How many seconds a call may wait for a server that has gone away: at least 1, by default 60. */
  patience?: number;
}

/** A channel to one server, with what every call on it needs. */
export class Connection {
  readonly server: string;
  readonly patience: number;
  readonly client: LearnerServiceClient;
  readonly metadata = new Metadata();

  constructor(options: ConnectionOptions) {
    this.server = options.server || process.env.QPORT_SERVER || "127.0.0.1:50051";
    this.patience = Math.max(options.patience ?? 60, 1);
    const token = (options.token ?? process.env.QPORT_TOKEN)?.trim();
    const ca = options.ca ?? process.env.QPORT_CA;
    const host = hostOf(this.server);
    const local =
      host === "localhost" || host === "::1" || (isIPv4(host) && host.startsWith("127."));
    if (!ca && !local) {
      throw new QportError(
        `${this.server} is not a loopback address, so it takes TLS, but QPORT_CA is not set.`,
      );
    }
    if (token) {
      if (!/^[ -~]+$/.test(token)) throw new QportError("a token must be printable ASCII.");
      this.metadata.set("authorization", `Bearer ${token}`);
    }
    this.client = new LearnerServiceClient(
      `dns:${this.server}`,
      ca ? trusting(ca, host) : credentials.createInsecure(),
      {
        "grpc.enable_http_proxy": local ? 0 : 1,
        "grpc.keepalive_time_ms": 20_000,
        "grpc.initial_reconnect_backoff_ms": 100,
        "grpc.max_reconnect_backoff_ms": 1_000,
        "grpc.service_config_disable_resolution": 1,
        // Node.js refuses to greet a server by its IP address. `trusting` still checks the host.
        ...(ca && isIP(host) && { "grpc.ssl_target_name_override": "qport" }),
      },
    );
  }

  openTable(request: OpenTableRequest): Promise<OpenTableResponse> {
    const deadline = Date.now() + 30_000;
    return new Promise((resolve, reject) => {
      this.client.openTable(request, this.metadata, { deadline }, (error, reply) => {
        if (!error) return resolve(reply);
        const refusal = refusalOf(error);
        if (refusal.code !== status.UNAVAILABLE && refusal.code !== status.DEADLINE_EXCEEDED) {
          return reject(refusal);
        }
        const message =
          `no qport server answers at ${this.server}. Start one with qport-server, ` +
          `or check QPORT_SERVER and QPORT_CA. (${error.details})`;
        reject(new QportError(message, status.UNAVAILABLE));
      });
    });
  }
}

/** gRPC reports failed TLS as an outage, and only in words. Waiting would not help. */
export function refusalOf({ code, details }: Pick<StatusObject, "code" | "details">): QportError {
  if (code !== status.UNAVAILABLE || !/certificate|wrong version number/.test(details)) {
    return new QportError(details, code);
  }
  const message =
    "TLS failed. The server must run with --secure for this host, and QPORT_CA must be the " +
    `ca.pem of its invite. (${details})`;
  return new QportError(message, status.UNAUTHENTICATED);
}

function hostOf(server: string): string {
  const host = /^([\w.-]+|\[[\da-f:.]+\]):\d+$/.exec(server.toLowerCase())?.[1];
  if (!host) throw new QportError(`the server must be HOST:PORT, not "${server}".`);
  return host.replace(/[[\]]/g, "");
}

function trusting(path: string, host: string): ChannelCredentials {
  try {
    const pem = readFileSync(path);
    new X509Certificate(pem); // gRPC would take any bytes.
    return credentials.createSsl(pem, null, null, {
      checkServerIdentity: (_, certificate) => checkServerIdentity(host, certificate),
    });
  } catch (error) {
    throw new QportError(`cannot read a PEM certificate from ${path}. (${error})`);
  }
}
