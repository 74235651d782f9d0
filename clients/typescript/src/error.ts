import { status } from "@grpc/grpc-js";

/** Something that qport refused or could not do. `code` is the gRPC status that fits. */
export class QportError extends Error {
  override name = "QportError";

  constructor(
    message: string,
    readonly code: status = status.INVALID_ARGUMENT,
  ) {
    super(message);
  }
}
