package qport

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "qport/gen/qport/v1"
)

// Error is something that qport refused or could not do. Programs go by Reason, or by Code.
type Error struct {
	Code    codes.Code
	Reason  pb.Reason
	Message string
}

func (e *Error) Error() string { return "qport: " + e.Message }

func invalid(reason pb.Reason, format string, args ...any) *Error {
	return &Error{codes.InvalidArgument, reason, fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) *Error {
	return invalid(pb.Reason_REASON_BAD_REQUEST, format, args...)
}

func pastLimit(message string) *Error {
	return &Error{codes.ResourceExhausted, pb.Reason_REASON_PAST_LIMIT, message}
}

func outOfTurn(format string, args ...any) *Error {
	return &Error{codes.FailedPrecondition, pb.Reason_REASON_BAD_REQUEST, fmt.Sprintf(format, args...)}
}

func refusedEntry(refusal *pb.Refusal) *Error {
	refused := invalid(refusal.Reason, "%s", refusal.Message)
	_ = refused.Code.UnmarshalJSON([]byte(`"` + refusal.Code + `"`)) // The only way to read a code's name.
	return refused
}

// What a server that stops, or a connection that drops, looks like from here.
var broken = []codes.Code{codes.Unavailable, codes.Canceled, codes.Internal, codes.DeadlineExceeded}

// callError says why a call ended. Its code is Unavailable if sending again may help.
func callError(err error, trailer metadata.MD) *Error {
	ended := status.Convert(err)
	reason := strings.Join(trailer.Get("qport-reason"), "")
	if reason == "" && (err == io.EOF || slices.Contains(broken, ended.Code())) {
		return &Error{Code: codes.Unavailable, Message: ended.Message()}
	}
	return &Error{ended.Code(), pb.Reason(pb.Reason_value[reason]), ended.Message()}
}
