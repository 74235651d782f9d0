import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { isIP, isIPv4 } from "node:net";
import { checkServerIdentity } from "node:tls";
import * as grpc from "@grpc/grpc-js";
import { Code, outage, QportError, type ReasonName } from "./error.js";
import * as pb from "./gen/messages/qport/v1/learner.js";
import type { ConnectionOptions, Transport } from "./transport.js";

/** The transport of Node.js. */
export function connect(options: ConnectionOptions): Transport {
  const server = options.server || process.env.QPORT_SERVER || "127.0.0.1:50051";
  const client = newClient(server, options.ca ?? process.env.QPORT_CA);
  const metadata = new grpc.Metadata();
  const token = (options.token ?? process.env.QPORT_TOKEN)?.trim();
  if (token) {
    if (/[^!-~]/.test(token)) throw new QportError("a token must be ASCII, with no spaces.");
    metadata.set("authorization", `Bearer ${token}`);
  }
  let call: grpc.ClientDuplexStream<pb.PlayRequest, pb.PlayResponse> | undefined;

  return {
    server,
    patience: options.patience ?? 60,
    openTable: (request) =>
      new Promise((resolve, reject) => {
        client.makeUnaryRequest(
          "/qport.v1.LearnerService/OpenTable",
          encoder(pb.OpenTableRequest),
          pb.OpenTableResponse.decode,
          request,
          metadata,
          { deadline: Date.now() + 30_000 },
          (error, reply) => {
            if (!error) return resolve(reply as pb.OpenTableResponse);
            const help =
              `no qport server answers at ${server}. Start one with qport-server, or check ` +
              "QPORT_SERVER. For a server with --secure, QPORT_CA must be its invite's ca.pem.";
            reject(errorOf(error, `${help} (${error.details})`));
          },
        );
      }),
    play(answered, ended) {
      const stream = client.makeBidiStreamRequest(
        "/qport.v1.LearnerService/Play",
        encoder(pb.PlayRequest),
        pb.PlayResponse.decode,
        metadata,
      );
      call = stream.on("data", answered);
      stream.on("error", () => {}); // The status says the same.
      stream.on("status", (status) => {
        stream.off("data", answered);
        ended(errorOf(status, status.details));
      });
      return { send: (request) => stream.write(request), finish: () => stream.end() };
    },
    close() {
      call?.cancel();
      client.close();
    },
  };
}

// What a server that stops, or a connection that drops, looks like from here.
const BROKEN = [0, Code.UNAVAILABLE, Code.CANCELLED, Code.INTERNAL, Code.DEADLINE_EXCEEDED];

function errorOf({ code, details, metadata }: grpc.StatusObject, ifBroken: string): QportError {
  const [reason] = metadata.get("qport-reason") as ReasonName[];
  if (!reason && BROKEN.includes(code)) return outage(ifBroken);
  return new QportError(details, reason ?? "REASON_UNSPECIFIED", code);
}

function encoder<Message>(type: pb.MessageFns<Message>): (message: Message) => Buffer {
  return (message) => Buffer.from(type.encode(message).finish());
}

function newClient(server: string, ca?: string): grpc.Client {
  const host = /^([\w.-]+|\[[\da-f:.]+\]):\d+$/
    .exec(server.toLowerCase())?.[1]
    .replace(/[[\]]/g, "");
  if (!host) throw new QportError(`the server must be HOST:PORT, not "${server}".`);
  const local = host === "localhost" || host === "::1" || (isIPv4(host) && host.startsWith("127."));
  if (!ca && !local) {
    throw new QportError(
      `${server} is not a loopback address, so it takes TLS, but QPORT_CA is not set.`,
    );
  }
  return new grpc.Client(
    `dns:${server}`,
    ca ? trusting(ca, host) : grpc.credentials.createInsecure(),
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

function trusting(path: string, host: string): grpc.ChannelCredentials {
  try {
    const pem = readFileSync(path);
    new X509Certificate(pem); // gRPC would take any bytes.
    return grpc.credentials.createSsl(pem, null, null, {
      checkServerIdentity: (_, certificate) => checkServerIdentity(host, certificate),
    });
  } catch (error) {
    throw new QportError(`cannot read a PEM certificate from ${path}. (${error})`);
  }
}
