package weir

import (
	"context"
	"errors"
	"time"

	"weir.example/weir/internal/link"
)

// Protect makes a call through the breaker of this name, and within its limit, concurrency rule and timeout.
// It takes the options Key, LimitKey, Cost, Tenant, Priority, MaxWait, IsFailure and Fallback.
//
// With no fallback, it gives the call's own result, or an *Error that says why the call was refused or timed out.
// The call runs on the caller's goroutine, so it must heed its context for a timeout to end it. A panic counts as a
// failure, and goes on. A call whose context is cancelled counts as nothing, and gets no fallback.
func Protect[T any](ctx context.Context, c *Client, breaker string, call func(context.Context) (T, error), opts ...Option) (T, error) {
	var o options
	var result T
	if err := o.apply(opts, forProtect); err != nil {
		return result, err
	}
	fallback, ok := o.fallback.(func(context.Context, error) (T, error))
	if o.fallback != nil && !ok {
		return result, invalid("the fallback is a %T, but the call is a %T", o.fallback, call)
	}
	if call == nil {
		return result, invalid("the protected call is nil")
	}
	a := attempt{client: c, id: breakerID{breaker, o.key}}
	err := a.enter(ctx, &o)
	failed := a.refused
	if err == nil {
		failed, err = a.run(ctx, o.isFailure, func(ctx context.Context) (err error) {
			result, err = call(ctx)
			return err
		})
	}
	if failed && fallback != nil {
		return fallback(ctx, err)
	}
	return result, err
}

// Do is Protect for a call with no result. A Fallback for it gives struct{}.
func (c *Client) Do(ctx context.Context, breaker string, call func(context.Context) error, opts ...Option) error {
	if call == nil {
		return invalid("the protected call is nil")
	}
	_, err := Protect(ctx, c, breaker, func(ctx context.Context) (struct{}, error) { return struct{}{}, call(ctx) }, opts...)
	return err
}

// Wrap gives a function that makes each call of f through Protect.
func Wrap[A, T any](c *Client, breaker string, f func(context.Context, A) (T, error), opts ...Option) func(context.Context, A) (T, error) {
	return func(ctx context.Context, argument A) (T, error) {
		return Protect(ctx, c, breaker, func(ctx context.Context) (T, error) { return f(ctx, argument) }, opts...)
	}
}

// run makes the call, counts how it ended and gives back what it held.
func (a *attempt) run(ctx context.Context, isFailure func(error) bool, call func(context.Context) error) (failed bool, err error) {
	inner, startedAt := ctx, time.Now()
	if a.decision != nil {
		inner = NewContext(ctx, *a.decision)
	}
	if a.rule.TimeoutMs > 0 {
		limit := link.Duration(a.rule.TimeoutMs)
		var cancel context.CancelFunc
		inner, cancel = context.WithTimeoutCause(inner, limit, ErrTimeout)
		defer cancel()
		// A call that hangs and ignores its context must still count.
		defer time.AfterFunc(limit, func() {
			if !errors.Is(ctx.Err(), context.Canceled) {
				a.end(outcomeFailed, limit, false)
			}
		}).Stop()
	}
	// This stands if the call panics.
	outcome := outcomeFailed
	defer func() { a.end(outcome, time.Since(startedAt), true) }()

	err = call(inner)
	timedOut := ctx.Err() == nil && inner.Err() != nil
	switch {
	case timedOut && err != nil:
		err = &Error{Code: ErrTimeout.Code, Message: ErrTimeout.Message, cause: err}
	case timedOut:
		// It counts as a failure, but its work is done.
		return false, nil
	case err == nil:
		outcome = outcomeSucceeded
	case errors.Is(ctx.Err(), context.Canceled) || isFailure != nil && !isFailure(err):
		outcome = outcomeNone
	}
	return outcome == outcomeFailed, err
}

// checks are those of the breaker's limit and concurrency rule.
func (a *attempt) checks(o *options) (checks []check) {
	key := o.key
	if o.given&optLimitKey != 0 {
		key = o.limitKey
	}
	if a.rule.Limit != "" {
		checks = append(checks, o.check(a.rule.Limit, key))
	}
	if a.rule.Concurrency != "" {
		permit := o.check(a.rule.Concurrency, key)
		permit.cost = 1
		checks = append(checks, permit)
	}
	return checks
}

// refusalOf words a decision that refused.
func (a *attempt) refusalOf(d *Decision) error {
	code := string(d.Reason)
	if d.Reason == ReasonOverLimit && d.Rule == a.rule.Concurrency {
		code = ErrBulkheadFull.Code
	}
	return a.refuse(code, d.RetryAfter)
}

func (a *attempt) refuse(code string, retryAfter time.Duration) error {
	a.refused = true
	return &Error{Code: code, Message: "the call to " + a.id.name + " was refused: " + code, RetryAfter: retryAfter}
}
