package qport

import (
	"cmp"
	"context"
	"fmt"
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
		return nil, badRequest("the server must be HOST:PORT, not %q", server)
	}
	local := strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
	if ca == "" && !local {
		return nil, badRequest("%s is not a loopback address, so it takes TLS, but QPORT_CA is not set", server)
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r < '!' || r > '~' }) {
		return nil, badRequest("a token must be ASCII, with no spaces")
	}
	transport := insecure.NewCredentials()
	if ca != "" {
		if transport, err = credentials.NewClientTLSFromFile(ca, ""); err != nil {
			return nil, badRequest("cannot read a PEM certificate from %s (%v)", ca, err)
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
		return nil, badRequest("cannot use the server %q (%v)", server, err)
	}
	return &connection{channel, server, token, max(cmp.Or(config.Patience, time.Minute), time.Second)}, nil
}

func (c *connection) authorized(ctx context.Context) context.Context {
	if c.token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+c.token)
}

var waysOut = map[pb.Reason]string{
	pb.Reason_REASON_TABLE_DIFFERS:   " The name is the second argument of qport.Open.",
	pb.Reason_REASON_SETTING_DIFFERS: " It was given in Config.Settings.",
}

func (c *connection) openTable(ctx context.Context, request *pb.OpenTableRequest) (*pb.OpenTableResponse, *Error) {
	ctx, cancel := context.WithTimeout(c.authorized(ctx), 30*time.Second)
	defer cancel()
	var trailer metadata.MD
	reply, err := pb.NewLearnerServiceClient(c).OpenTable(ctx, request, grpc.Trailer(&trailer))
	if err == nil {
		return reply, nil
	}
	why := callError(err, trailer)
	why.Message += waysOut[why.Reason]
	if why.Code == codes.Unavailable && why.Reason == pb.Reason_REASON_UNSPECIFIED {
		why.Message = fmt.Sprintf("no qport server answers at %s. Start one with qport-server, or check QPORT_SERVER. "+
			"For a server with --secure, QPORT_CA must be its invite's ca.pem (%s)", c.server, why.Message)
	}
	return nil, why
}
