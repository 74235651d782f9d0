package qport

import (
	"cmp"
	"context"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"

	pb "qport/gen/qport/v1"
)

// connection is a channel to one server, with what every call on it needs.
type connection struct {
	*grpc.ClientConn
	server   string
	token    string
	patience time.Duration
}

func connect(config Config) (*connection, error) {
	server := cmp.Or(config.Server, os.Getenv("QPORT_SERVER"), "127.0.0.1:50051")
	token := strings.TrimSpace(cmp.Or(config.Token, os.Getenv("QPORT_TOKEN")))
	ca := cmp.Or(config.CA, os.Getenv("QPORT_CA"))
	host, _, err := net.SplitHostPort(server)
	if err != nil || host == "" {
		return nil, invalid("the server must be HOST:PORT, not %q", server)
	}
	local := strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
	if ca == "" && !local {
		return nil, invalid("%s is not a loopback address, so it takes TLS, but QPORT_CA is not set", server)
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return nil, invalid("a token must be printable ASCII")
	}
	transport := insecure.NewCredentials()
	if ca != "" {
		if transport, err = credentials.NewClientTLSFromFile(ca, ""); err != nil {
			return nil, invalid("cannot read a PEM certificate from %s (%v)", ca, err)
		}
	}
	retry := backoff.DefaultConfig
	retry.BaseDelay, retry.MaxDelay = 100*time.Millisecond, time.Second
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 20 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: 20 * time.Second}),
		grpc.WithDisableServiceConfig(),
	}
	if local {
		options = append(options, grpc.WithNoProxy())
	}
	channel, err := grpc.NewClient("dns:///"+server, options...)
	if err != nil {
		return nil, invalid("cannot use the server %q (%v)", server, err)
	}
	return &connection{channel, server, token, max(cmp.Or(config.Patience, time.Minute), time.Second)}, nil
}

func (c *connection) authorized(ctx context.Context) context.Context {
	if c.token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+c.token)
}

func (c *connection) openTable(ctx context.Context, request *pb.OpenTableRequest) (*pb.OpenTableResponse, *Error) {
	ctx, cancel := context.WithTimeout(c.authorized(ctx), 30*time.Second)
	defer cancel()
	reply, err := pb.NewLearnerServiceClient(c).OpenTable(ctx, request)
	switch refused := refusal(err); refused.Code {
	case codes.OK:
		return reply, nil
	case codes.Unavailable, codes.DeadlineExceeded:
		return nil, errorf(codes.Unavailable, "no qport server answers at %s. Start one with "+
			"qport-server, or check QPORT_SERVER and QPORT_CA (%s)", c.server, refused.Message)
	default:
		return nil, refused
	}
}

func (c *connection) play(ctx context.Context) (pb.LearnerService_PlayClient, error) {
	return pb.NewLearnerServiceClient(c).Play(c.authorized(ctx))
}
