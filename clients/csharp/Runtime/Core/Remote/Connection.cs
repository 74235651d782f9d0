#nullable enable
using System;
using System.Collections.Concurrent;
using System.IO;
using System.Net.Security;
using System.Net.Sockets;
using System.Net.WebSockets;
using System.Security.Authentication;
using System.Text;
using System.Threading;
using System.Threading.Tasks;

namespace Qport.Remote
{
    /// <summary>
    /// One WebSocket to the server's door. It opens and reads in the background, and nothing blocks but Receive.
    /// </summary>
    /// <remarks>
    /// It opens the socket itself, because Mono's ClientWebSocket cannot be told which certificate to trust.
    /// </remarks>
    sealed class Connection
    {
        static readonly TimeSpan KeepAlive = TimeSpan.FromSeconds(20);

        readonly Address address;
        readonly Socket socket = new Socket(SocketType.Stream, ProtocolType.Tcp) { NoDelay = true };
        readonly BlockingCollection<byte[]> responses = new BlockingCollection<byte[]>();

        /// <summary>Gives the WebSocket once it is open and all that was sent so far is written.</summary>
        Task<WebSocket> ready;

        bool greeted;
        volatile bool everOpen;

        public Connection(Address address, TimeSpan delay)
        {
            this.address = address;
            var opening = ready = Task.Run(() => Open(delay));
            Task.Run(() => Read(opening));
        }

        /// <summary>Whether it has ended, and every response has been received.</summary>
        public bool Broken => responses.IsCompleted;

        /// <summary>Whether the server can have seen what was sent.</summary>
        public bool EverOpen => everOpen;

        /// <summary>Set, once it is broken, if trying again would not help.</summary>
        public QportException? Failure { get; private set; }

        public void Send(int field, MessageWriter request)
        {
            var message = new MessageWriter().Message(field, request);
            if (!greeted) message.Text(Contract.WebRequest.Token, address.Token);
            greeted = true;
            ready = Write(ready, message.ToArray());
        }

        public MessageReader? Receive(TimeSpan limit) =>
            responses.TryTake(out var bytes, limit) ? new MessageReader(bytes) : null;

        public void Close()
        {
            if (ready.Status == TaskStatus.RanToCompletion && !Broken)
            {
                var goodbye = ready.Result.CloseOutputAsync(WebSocketCloseStatus.NormalClosure, "", CancellationToken.None);
                Task.WaitAny(new Task[] { goodbye }, TimeSpan.FromSeconds(1));
            }
            socket.Dispose();
        }

        /// <summary>A write that fails also fails the read, which reports it.</summary>
        static async Task<WebSocket> Write(Task<WebSocket> earlier, byte[] bytes)
        {
            var web = await earlier.ConfigureAwait(false);
            await web.SendAsync(new ArraySegment<byte>(bytes), WebSocketMessageType.Binary, true, CancellationToken.None)
                .ConfigureAwait(false);
            return web;
        }

        async Task<WebSocket> Open(TimeSpan delay)
        {
            await Task.Delay(delay);
            await socket.ConnectAsync(address.Host, address.Port);
            Stream stream = new NetworkStream(socket);
            if (address.Secure) stream = await Secure(stream);
            await Upgrade(stream);
            everOpen = true;
            return WebSocket.CreateFromStream(stream, isServer: false, subProtocol: null, KeepAlive);
        }

        async Task<Stream> Secure(Stream stream)
        {
            var tls = new SslStream(stream, false, (sender, certificate, chain, errors) => address.Trusts(certificate, errors));
            try
            {
                await tls.AuthenticateAsClientAsync(address.Host);
            }
            catch (IOException error) when (!address.EverSecured)
            {
                // A server without TLS just hangs up. One that has had it is more likely restarting.
                throw new AuthenticationException(error.Message);
            }
            address.EverSecured = true;
            return tls;
        }

        async Task Upgrade(Stream stream)
        {
            string key = Convert.ToBase64String(Guid.NewGuid().ToByteArray());
            byte[] request = Encoding.ASCII.GetBytes(
                $"GET /v1 HTTP/1.1\r\nHost: {address.Authority}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                + $"Sec-WebSocket-Key: {key}\r\nSec-WebSocket-Version: 13\r\n\r\n");
            await stream.WriteAsync(request, 0, request.Length);
            string response = "";
            var letter = new byte[1];
            while (!response.EndsWith("\r\n\r\n", StringComparison.Ordinal))
            {
                if (response.Length > 8192 || await stream.ReadAsync(letter, 0, 1) == 0) throw new EndOfStreamException();
                response += (char)letter[0];
            }
            if (!response.StartsWith("HTTP/1.1 101", StringComparison.Ordinal)) throw new WebSocketException(response);
        }

        async Task Read(Task<WebSocket> opening)
        {
            try
            {
                using var web = await opening;
                var buffer = new ArraySegment<byte>(new byte[16_384]);
                var message = new MemoryStream();
                while (await web.ReceiveAsync(buffer, CancellationToken.None)
                    is { MessageType: WebSocketMessageType.Binary } part)
                {
                    message.Write(buffer.Array!, 0, part.Count);
                    if (!part.EndOfMessage) continue;
                    responses.Add(message.ToArray());
                    message.SetLength(0);
                }
            }
            catch (AuthenticationException error)
            {
                Failure = QportException.WithCode(
                    "UNAUTHENTICATED",
                    $"TLS failed at {address.Url}. The server must run with --secure for this host, "
                    + $"and QPORT_CA must be the ca.pem of its invite. ({error.GetBaseException().Message})");
            }
            catch (Exception error) when (error is IOException || error is SocketException || error is WebSocketException
                || error is ObjectDisposedException || error is OperationCanceledException)
            {
                // An outage. The stream opens another connection.
            }
            catch (Exception error)
            {
                Failure = QportException.WithCode(
                    "INTERNAL", $"Cannot connect to {address.Url}: {error.GetBaseException().Message}");
            }
            finally
            {
                socket.Dispose();
                responses.CompleteAdding();
            }
        }
    }
}
