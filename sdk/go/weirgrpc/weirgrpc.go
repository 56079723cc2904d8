// Package weirgrpc applies Weir's gateway policies to a grpc-go server.
package weirgrpc

import (
	"context"
	"log/slog"
	"net/http"
	"strconv"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"weir.example/weir"
	"weir.example/weir/internal/inbound"
)

// Options are all optional. Each function gets the call's context, of which grpc.Method gives the method.
type Options struct {
	// Policies are those to apply, by default all that match.
	Policies []string
	Headers  weir.HeaderStyle
	// With User or APIKey, the metadata that a policy names for it is not read. They give "" for a call that has none.
	User, APIKey func(context.Context) string
	// Tenant and Priority come before a policy's. Never take a priority from what a caller can write.
	Tenant, Priority func(context.Context) string
	// Skip lets a call through unchecked and uncharged.
	Skip func(context.Context) bool
	// OnError is told why a call was answered with Internal, such as an unknown policy. By default that is logged.
	OnError func(context.Context, error)
}

// UnaryServerInterceptor decides each call. The handler finds the decision with weir.FromContext.
func UnaryServerInterceptor(client *weir.Client, options Options) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (response any, err error) {
		err = options.guard(ctx, client, info.FullMethod, func(ctx context.Context) (err error) {
			response, err = handler(ctx, request)
			return err
		})
		return response, err
	}
}

// StreamServerInterceptor decides each stream once, however many messages it has. Permits are held until its handler returns.
func StreamServerInterceptor(client *weir.Client, options Options) grpc.StreamServerInterceptor {
	return func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		return options.guard(stream.Context(), client, info.FullMethod, func(ctx context.Context) error {
			return handler(server, decidedStream{stream, ctx})
		})
	}
}

type decidedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s decidedStream) Context() context.Context { return s.ctx }

func (o *Options) guard(ctx context.Context, client *weir.Client, method string, handle func(context.Context) error) error {
	if o.Skip != nil && o.Skip(ctx) {
		return handle(ctx)
	}
	answer, err := client.Gate(ctx, o.requestOf(ctx, method))
	if err != nil {
		return o.fail(ctx, err)
	}
	defer answer.Release()
	if !answer.Allowed {
		return refuse(ctx, answer)
	}
	// It fails only if the headers have been sent, which is no reason to fail the call.
	_ = grpc.SetHeader(ctx, metadata.New(answer.Headers))
	if answer.Decision != nil {
		ctx = weir.NewContext(ctx, *answer.Decision)
	}
	return handle(ctx)
}

func (o *Options) requestOf(ctx context.Context, method string) weir.GateRequest {
	request := weir.GateRequest{
		Method: http.MethodPost, Path: method, GRPC: true,
		Header: func(name string) []string { return metadata.ValueFromIncomingContext(ctx, name) },
		User:   inbound.Ask(o.User, ctx), APIKey: inbound.Ask(o.APIKey, ctx),
		Tenant: inbound.Text(o.Tenant, ctx), Priority: inbound.Text(o.Priority, ctx),
		Policies: o.Policies, Headers: o.Headers,
	}
	if caller, ok := peer.FromContext(ctx); ok && caller.Addr != nil {
		request.Address = inbound.Host(caller.Addr.String())
	}
	return request
}

func (o *Options) fail(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return status.FromContextError(ctx.Err()).Err()
	}
	if o.OnError != nil {
		o.OnError(ctx, err)
	} else {
		slog.ErrorContext(ctx, "weir: the rate limiter failed", "error", err)
	}
	return status.Error(codes.Internal, "the rate limiter failed")
}

func refuse(ctx context.Context, answer weir.GateAnswer) error {
	if answer.Status == http.StatusForbidden && answer.Decision == nil && answer.RetryAfter == weir.Never {
		return status.Error(codes.PermissionDenied, answer.Message)
	}
	refusal := status.New(codes.ResourceExhausted, answer.Message)
	if answer.Decision != nil && answer.Decision.Reason == weir.ReasonUnavailable {
		refusal = status.New(codes.Unavailable, answer.Message)
	}
	pushback := int64(-1)
	if answer.RetryAfter != weir.Never {
		pushback = answer.RetryAfter.Milliseconds()
		if detailed, err := refusal.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(answer.RetryAfter)}); err == nil {
			refusal = detailed
		}
	}
	// All in the trailers: after headers, a client's retry policy would not apply.
	trailer := metadata.New(answer.Headers)
	trailer.Set("grpc-retry-pushback-ms", strconv.FormatInt(pushback, 10))
	_ = grpc.SetTrailer(ctx, trailer)
	return refusal.Err()
}
