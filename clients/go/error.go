package qport

import (
	"fmt"
	"regexp"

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

// gRPC reports failed TLS as an outage, and only in words. Waiting would not help.
var failedTLS = regexp.MustCompile("x509:|does not look like a TLS handshake")

func refusal(err error) *Error {
	refused := status.Convert(err)
	if refused.Code() == codes.Unavailable && failedTLS.MatchString(refused.Message()) {
		return errorf(codes.Unauthenticated, "TLS failed. The server must run with --secure for this host, "+
			"and QPORT_CA must be the ca.pem of its invite (%s)", refused.Message())
	}
	return &Error{refused.Code(), refused.Message()}
}
