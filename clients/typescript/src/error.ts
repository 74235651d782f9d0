import { Reason, type Refusal } from "./gen/messages/qport/v1/learner.js";

/** The gRPC status codes that qport uses, through either door. */
export const Code = {
  CANCELLED: 1,
  UNKNOWN: 2,
  INVALID_ARGUMENT: 3,
  DEADLINE_EXCEEDED: 4,
  NOT_FOUND: 5,
  RESOURCE_EXHAUSTED: 8,
  FAILED_PRECONDITION: 9,
  INTERNAL: 13,
  UNAVAILABLE: 14,
  DATA_LOSS: 15,
  UNAUTHENTICATED: 16,
};

export type ReasonName = keyof typeof Reason;

/** Something that qport refused or could not do. Programs go by `reason`, or by the gRPC `code`. */
export class QportError extends Error {
  override name = "QportError";

  constructor(
    message: string,
    readonly reason: ReasonName = "REASON_BAD_REQUEST",
    readonly code = Code.INVALID_ARGUMENT,
  ) {
    super(message);
  }
}

/** The server is not there. Sending again may help. */
export function outage(message: string): QportError {
  return new QportError(message, "REASON_UNSPECIFIED", Code.UNAVAILABLE);
}

export function pastLimit(message: string): QportError {
  return new QportError(message, "REASON_PAST_LIMIT", Code.RESOURCE_EXHAUSTED);
}

export function outOfTurn(message: string): QportError {
  return new QportError(message, "REASON_BAD_REQUEST", Code.FAILED_PRECONDITION);
}

export function refused({ message = "", reason, code }: Refusal): QportError {
  const name = (Object.keys(Reason) as ReasonName[]).find((name) => Reason[name] === reason);
  const status = Code[code as keyof typeof Code] ?? Code.UNKNOWN;
  return new QportError(message, name ?? "REASON_UNSPECIFIED", status);
}
