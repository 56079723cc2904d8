package link

import (
	"context"
	"crypto/tls"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"weir.example/weir/weirpb"
)

const (
	// shuffle spreads clients over the nodes behind one DNS name.
	shuffle = `{"loadBalancingConfig":[{"pick_first":{"shuffleAddressList":true}}]}`
	// maxMessage has room for a first push with every ban and breaker state.
	maxMessage = 64 << 20
	// window is fixed, which spares each message the ping by which gRPC would size it.
	window = 4 << 20
)

// GRPC gives each stream a channel of its own, so gRPC's reconnect backoff never applies and a name is looked up anew.
// secure gives nil for no TLS.
func GRPC(token string, secure func() *tls.Config) Dialer {
	return func(ctx context.Context, address string) (Conn, error) {
		transport := insecure.NewCredentials()
		if config := secure(); config != nil {
			transport = credentials.NewTLS(config)
		}
		channel, err := grpc.NewClient("dns:///"+address,
			grpc.WithTransportCredentials(transport),
			grpc.WithNoProxy(),
			grpc.WithDisableServiceConfig(),
			grpc.WithDefaultServiceConfig(shuffle),
			grpc.WithStaticStreamWindowSize(window),
			grpc.WithStaticConnWindowSize(window),
		)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = channel.Close() })
		headers := metadata.Pairs("weir-thin", "1")
		if token != "" {
			headers.Set("authorization", "Bearer "+token)
		}
		return weirpb.NewLimiterServiceClient(channel).Sync(metadata.NewOutgoingContext(ctx, headers), grpc.MaxCallRecvMsgSize(maxMessage))
	}
}
