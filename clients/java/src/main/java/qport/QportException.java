package qport;

import io.grpc.Status;
import java.security.cert.CertificateException;
import java.util.Locale;

/** Something that qport refused or could not do. */
public final class QportException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final Status.Code code;

  QportException(Status.Code code, String format, Object... values) {
    super(String.format(Locale.ROOT, format, values));
    this.code = code;
  }

  static QportException invalid(String format, Object... values) {
    return new QportException(Status.Code.INVALID_ARGUMENT, format, values);
  }

  static QportException of(Status status) {
    // gRPC reports failed TLS as an outage, but waiting would not help.
    for (Throwable cause = status.getCause(); cause != null; cause = cause.getCause()) {
      if (cause instanceof CertificateException || cause.toString().contains("NotSslRecord")) {
        return new QportException(
            Status.Code.UNAUTHENTICATED,
            "TLS failed. The server must run with --secure for this host, and QPORT_CA must be the"
                + " ca.pem of its invite. (%.200s)",
            cause.getMessage());
      }
    }
    String cause = status.getCause() == null ? "" : ": " + status.getCause().getMessage();
    return new QportException(status.getCode(), "%s%s", status.getDescription(), cause);
  }

  /** Returns the gRPC status that fits. */
  public Status.Code code() {
    return code;
  }
}
