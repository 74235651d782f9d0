package qport;

import static java.util.concurrent.TimeUnit.SECONDS;
import static qport.QportException.badRequest;

import io.grpc.ChannelCredentials;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Status.Code;
import io.grpc.StatusRuntimeException;
import io.grpc.TlsChannelCredentials;
import io.grpc.stub.MetadataUtils;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.time.Duration;
import java.util.Map;
import java.util.regex.Pattern;
import qport.v1.LearnerServiceGrpc;
import qport.v1.OpenTableRequest;
import qport.v1.OpenTableResponse;
import qport.v1.Reason;

/** A channel to one server, with what every call on it needs. */
final class Connection {
  private static final Pattern ADDRESS = Pattern.compile("(?i)([\\w.-]+|\\[[\\da-f:.]+]):\\d+");
  private static final Pattern LOOPBACK =
      Pattern.compile("(?i)(localhost|\\[::1]|127(\\.(25[0-5]|2[0-4]\\d|1?\\d?\\d)){3}):\\d+");
  private static final Map<Reason, String> WAYS_OUT =
      Map.of(
          Reason.REASON_TABLE_DIFFERS, " The name is the argument of Agent.builder.",
          Reason.REASON_SETTING_DIFFERS, " It was given in the builder's settings().");

  final String server;
  final long patienceMillis;
  final ManagedChannel channel;

  /** An empty token or certificate path means that there is none. */
  Connection(String server, String token, String ca, Duration patience) {
    this.server = server;
    patienceMillis = Math.max(patience.toMillis(), 1000);
    if (!ADDRESS.matcher(server).matches()) {
      throw badRequest("the server must be HOST:PORT, not \"%s\".", server);
    }
    boolean local = LOOPBACK.matcher(server).matches();
    if (ca.isEmpty() && !local) {
      throw badRequest(
          "%s is not a loopback address, so it takes TLS, but QPORT_CA is not set.", server);
    }
    if (!token.matches("[!-~]*")) {
      throw badRequest("a token must be ASCII, with no spaces.");
    }
    var headers = new Metadata();
    if (!token.isEmpty()) {
      var key = Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
      headers.put(key, "Bearer " + token);
    }
    var credentials = ca.isEmpty() ? InsecureChannelCredentials.create() : trusting(ca);
    var builder =
        Grpc.newChannelBuilder("dns:///" + server, credentials)
            .intercept(MetadataUtils.newAttachHeadersInterceptor(headers))
            .keepAliveTime(20, SECONDS)
            .disableRetry()
            .directExecutor();
    if (local) {
      builder.proxyDetector(address -> null);
    }
    channel = builder.build();
  }

  OpenTableResponse openTable(OpenTableRequest request) {
    try {
      return LearnerServiceGrpc.newBlockingStub(channel)
          .withDeadlineAfter(30, SECONDS)
          .openTable(request);
    } catch (StatusRuntimeException error) {
      QportException why = QportException.of(error);
      if (why.code() == Code.UNAVAILABLE && why.reason() == Reason.REASON_UNSPECIFIED) {
        String help =
            "no qport server answers at %s. Start one with qport-server, or check QPORT_SERVER."
                + " For a server with --secure, QPORT_CA must be its invite's ca.pem. (%.200s)";
        throw QportException.outage(help.formatted(server, why.getMessage()));
      }
      throw why.adding(WAYS_OUT.getOrDefault(why.reason(), ""));
    }
  }

  private static ChannelCredentials trusting(String path) {
    try {
      var pem = new ByteArrayInputStream(Files.readAllBytes(Path.of(path)));
      CertificateFactory.getInstance("X.509").generateCertificate(pem);
      pem.reset();
      return TlsChannelCredentials.newBuilder().trustManager(pem).build();
    } catch (IOException | CertificateException error) {
      throw badRequest("cannot read a PEM certificate from %s. (%s)", path, error);
    }
  }
}
