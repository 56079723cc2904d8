package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	weirv1 "weir.example/client/gen/weir/v1"
)

// ErrRefused is wrapped by the error of a call that a breaker did not let through.
var ErrRefused = errors.New("refused")

// Client serves a whole process. If no node answers, its methods return the gRPC error.
type Client struct {
	limiter  weirv1.LimiterServiceClient
	deadline time.Duration
	name     string
	sequence atomic.Int64
}

// NewClient returns a client whose calls to the cluster each end within deadline.
func NewClient(connection *grpc.ClientConn, deadline time.Duration) *Client {
	return &Client{limiter: weirv1.NewLimiterServiceClient(connection), deadline: deadline, name: rand.Text()}
}

// Acquire charges one token, and says whether the call may go ahead.
func (c *Client) Acquire(ctx context.Context, rule, key string) (bool, error) {
	decision, err := c.ask(ctx, &weirv1.AcquireRequest{Checks: []*weirv1.Check{{Rule: rule, Key: key}}})
	return decision.GetAllowed(), err
}

// Protect makes the call unless the breaker refuses it, and tells the fleet how it ended.
func (c *Client) Protect(ctx context.Context, name string, call func(context.Context) error) error {
	breaker := &weirv1.BreakerId{Name: name}
	decision, err := c.ask(ctx, &weirv1.AcquireRequest{Breaker: breaker})
	if err != nil {
		return err
	}
	if !decision.GetAllowed() {
		return fmt.Errorf("%w: %s", ErrRefused, decision.Reason)
	}

	err = call(ctx)
	outcome := &weirv1.Outcomes{Breaker: breaker, Probe: decision.Probe}
	// A cancelled call counts as neither, which hands a probe's permit back.
	if err == nil {
		outcome.Successes = 1
	} else if !errors.Is(err, context.Canceled) {
		outcome.Failures = 1
	}
	report := &weirv1.ReportRequest{Outcomes: []*weirv1.Outcomes{outcome}}
	if _, lost := c.report(context.WithoutCancel(ctx), report); lost != nil {
		log.Printf("an outcome was not reported: %v", lost)
	}
	return err
}

func (c *Client) ask(ctx context.Context, request *weirv1.AcquireRequest) (*weirv1.AcquireResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, c.deadline)
	defer cancel()
	request.Client = c.name
	return c.limiter.Acquire(ctx, request)
}

func (c *Client) report(ctx context.Context, request *weirv1.ReportRequest) (*weirv1.ReportResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, c.deadline)
	defer cancel()
	request.Client, request.Sequence = c.name, float64(c.sequence.Add(1))
	return c.limiter.Report(ctx, request)
}
