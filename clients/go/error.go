package qport

import (
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Error is something that qport refused or could not do.
type Error struct {
	Code    codes.Code // The gRPC status that fits.
	Message string
}

func (e *Error) Error() string { return "qport: " + e.Message }

func errorf(code codes.Code, format string, args ...any) *Error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) *Error {
	return errorf(codes.InvalidArgument, format, args...)
}

func refusal(err error) *Error {
	refused := status.Convert(err)
	return &Error{refused.Code(), refused.Message()}
}
