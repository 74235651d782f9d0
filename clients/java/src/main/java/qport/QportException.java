package qport;

import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.Status.Code;
import java.util.Locale;
import java.util.Set;
import qport.v1.Reason;
import qport.v1.Refusal;

/** Something that qport refused or could not do. Programs go by its reason, or by its code. */
public final class QportException extends RuntimeException {
  private static final long serialVersionUID = 1;
  private static final Metadata.Key<String> REASON =
      Metadata.Key.of("qport-reason", Metadata.ASCII_STRING_MARSHALLER);
  // What a server that stops, or a connection that drops, looks like from here.
  private static final Set<Code> BROKEN =
      Set.of(Code.UNAVAILABLE, Code.CANCELLED, Code.INTERNAL, Code.DEADLINE_EXCEEDED);

  private final Code code;
  private final Reason reason;

  QportException(Code code, Reason reason, String message) {
    super(message);
    this.code = code;
    this.reason = reason;
  }

  QportException(Refusal refusal) {
    this(Code.valueOf(refusal.getCode()), refusal.getReason(), refusal.getMessage());
  }

  static QportException invalid(Reason reason, String format, Object... values) {
    String message = String.format(Locale.ROOT, format, values);
    return new QportException(Code.INVALID_ARGUMENT, reason, message);
  }

  static QportException badRequest(String format, Object... values) {
    return invalid(Reason.REASON_BAD_REQUEST, format, values);
  }

  static QportException pastLimit(String message) {
    return new QportException(Code.RESOURCE_EXHAUSTED, Reason.REASON_PAST_LIMIT, message);
  }

  static QportException outOfTurn(String message) {
    return new QportException(Code.FAILED_PRECONDITION, Reason.REASON_BAD_REQUEST, message);
  }

  /** The server is not there. Sending again may help. */
  static QportException outage(String message) {
    return new QportException(Code.UNAVAILABLE, Reason.REASON_UNSPECIFIED, message);
  }

  /** Says why a gRPC call failed. */
  static QportException of(Throwable error) {
    Status status = Status.fromThrowable(error);
    Metadata trailers = Status.trailersFromThrowable(error);
    String name = trailers == null ? null : trailers.get(REASON);
    if (name == null && BROKEN.contains(status.getCode())) {
      return outage(error.getCause() == null ? error.getMessage() : rootCause(error).toString());
    }
    var known = Reason.getDescriptor().findValueByName(String.valueOf(name));
    Reason reason = known == null ? Reason.REASON_UNSPECIFIED : Reason.valueOf(known);
    return new QportException(status.getCode(), reason, status.getDescription());
  }

  private static Throwable rootCause(Throwable error) {
    return error.getCause() == null ? error : rootCause(error.getCause());
  }

  /** Returns a new exception that says more. */
  QportException adding(String words) {
    return new QportException(code, reason, getMessage() + words);
  }

  /** Returns the gRPC status that fits. */
  public Code code() {
    return code;
  }

  /** Returns why, in a form that never changes. */
  public Reason reason() {
    return reason;
  }
}
