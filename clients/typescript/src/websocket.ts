import { Code, outage, QportError, refused } from "./error.js";
import type { OpenTableRequest, OpenTableResponse } from "./gen/messages/qport/v1/learner.js";
import { WebRequest, WebResponse } from "./gen/messages/qport/v1/web.js";
import type { ConnectionOptions, Transport } from "./transport.js";

// A proxy may put a path of its own before /v1.
const ADDRESS = /^((wss?):\/\/([\w.-]+|\[[\da-f:.]+\])(?::\d+)?)((?:\/.*)?\/v1)?\/?$/i;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;
// Browsers log each failed attempt, and slow down a page that makes many.
const RETRY_MILLISECONDS = 500;
const SHORTEST_ATTEMPT_MILLISECONDS = 1000;
const LONGEST_ATTEMPT_MILLISECONDS = 30_000;

/** The transport of browsers. Each call has a socket of its own. */
export function connect(options: ConnectionOptions): Transport {
  const server = doorOf(options.server ?? "ws://127.0.0.1:8052/v1");
  const { patience = Infinity } = options;
  const token = options.token?.trim();
  let socket: WebSocket | undefined;
  let closed = false;

  function dial(answered: (reply: WebResponse) => void, ended: (why: QportError) => void) {
    const own = openSocket(server);
    let early: Uint8Array<ArrayBuffer>[] | undefined = [];
    let refusal: QportError | undefined;
    socket = own;
    own.binaryType = "arraybuffer";
    own.onopen = () => {
      for (const bytes of early ?? []) own.send(bytes);
      early = undefined;
    };
    own.onmessage = ({ data }) => {
      const reply = WebResponse.decode(new Uint8Array(data));
      if (!reply.refusal) return answered(reply);
      refusal = refused(reply.refusal);
      own.close();
    };
    own.onclose = ({ code }) => {
      const why = refusal ?? outage(early ? "it cannot be reached" : "it closed the connection");
      const again = why.code === Code.UNAVAILABLE && (refusal || code !== 1000);
      // With no limit to its patience, a page would otherwise never learn of a full disk.
      if (again && refusal) console.warn(`qport is waiting: ${refusal.message}`);
      setTimeout(ended, again ? RETRY_MILLISECONDS : 0, why);
    };
    return {
      send(request: WebRequest) {
        const bytes = WebRequest.encode(
          early?.length === 0 ? { ...request, token } : request,
        ).finish();
        if (early) early.push(bytes);
        else own.send(bytes);
      },
      finish: () => own.close(1000),
    };
  }

  function tryOpenTable(openTable: OpenTableRequest, milliseconds: number) {
    return new Promise<OpenTableResponse>((resolve, reject) => {
      const call = dial((reply) => {
        call.finish();
        resolve(reply.openTable as OpenTableResponse);
      }, reject);
      call.send({ openTable });
      setTimeout(() => {
        call.finish();
        // A server that hangs would not answer the closing either.
        reject(outage("it did not reply"));
      }, milliseconds);
    });
  }

  return {
    server,
    patience,
    /** Waits for the server, so that the page may be opened first. */
    async openTable(request) {
      const deadline = Date.now() + patience * 1000;
      for (let attempt = 0; ; attempt++) {
        const left = Math.max(deadline - Date.now(), SHORTEST_ATTEMPT_MILLISECONDS);
        try {
          return await tryOpenTable(request, Math.min(left, LONGEST_ATTEMPT_MILLISECONDS));
        } catch (thrown) {
          const { code, reason } = thrown as QportError;
          const silent = reason === "REASON_UNSPECIFIED";
          if (closed || code !== Code.UNAVAILABLE) throw thrown;
          if (Date.now() >= deadline) throw silent ? outage(absent(server)) : thrown;
          if (silent && attempt === 0) console.warn(`qport is waiting: ${absent(server)}`);
        }
      }
    },
    play(answered, ended) {
      const { send, finish } = dial((reply) => answered(reply.play ?? {}), ended);
      return { send: (play) => send({ play }), finish };
    },
    close() {
      closed = true;
      socket?.close();
    },
  };
}

/** Checks the address, and adds /v1 if it has no path. */
function doorOf(server: string): string {
  const [, origin, scheme, host, path = "/v1"] = ADDRESS.exec(server) ?? [];
  if (!host) {
    throw new QportError(`in a browser the server must be ws://HOST:PORT/v1, not "${server}".`);
  }
  if (scheme.toLowerCase() === "ws" && !LOOPBACK.test(host.toLowerCase())) {
    throw new QportError(`${host} is not a loopback address, so it takes TLS: write wss://.`);
  }
  return origin + path;
}

function openSocket(server: string): WebSocket {
  try {
    return new WebSocket(server);
  } catch (error) {
    throw new QportError(`the browser cannot use the address ${server}. (${error})`);
  }
}

/** A page is never told why it was turned away, so name every likely cause. */
function absent(server: string): string {
  const help = `no qport server answers at ${server}. Start one with qport-server.`;
  const page = globalThis.location;
  if (!page || LOOPBACK.test(page.hostname)) return help;
  if (!page.hostname) return `${help} It turns away files, so serve the page from localhost.`;
  return `${help} For this page it needs --allow-origin ${page.origin}.`;
}
