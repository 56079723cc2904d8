package weir_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"weir.example/weir"
)

const breakerRules = `
limits:
  calls: { limit: 10, per: 1h }
  slots: { concurrency: 1, expiresAfter: 1h }
breakers:
  plain: { consecutiveFailures: 2, openFor: 1h }
  held: { consecutiveFailures: 1, openFor: 1h, limit: calls, concurrency: slots }
  hasty: { consecutiveFailures: 1, openFor: 1h, timeout: 50ms }
  probed: { consecutiveFailures: 1, openFor: 100ms, probeTimeout: 1h }
`

var errDown = errors.New("down")

func succeed(context.Context) error { return nil }
func fail(context.Context) error    { return errDown }

func TestProtect(t *testing.T) {
	n, ctx := startNode(t, breakerRules), t.Context()
	client := n.connect()
	reaches := func(t *testing.T, name, key string, state weir.State) {
		t.Helper()
		until(t, "it is "+string(state), func() bool { return must(client.BreakerState(name, key)) == state })
	}

	t.Run("failures open it for other clients, which fall back", func(t *testing.T) {
		for range 2 {
			is(t, client.Do(ctx, "plain", fail, weir.Key("a")), errDown)
		}
		is(t, client.Do(ctx, "plain", fail, weir.Key("a")), weir.ErrBreakerOpen)
		reaches(t, "plain", "a", weir.StateOpen)
		var refusal *weir.Error
		double := func(_ context.Context, n int) (int, error) { return 2 * n, nil }
		fallback := weir.Fallback(func(_ context.Context, err error) (int, error) {
			errors.As(err, &refusal)
			return -1, nil
		})
		other := n.connect()
		equal(t, must(weir.Wrap(other, "plain", double, weir.Key("a"), fallback)(ctx, 4)), -1)
		equal(t, refusal.Code == "breaker-open" && refusal.RetryAfter > 50*time.Minute, true)
		equal(t, must(weir.Wrap(other, "plain", double, weir.Key("b"), fallback)(ctx, 4)), 8)
	})

	t.Run("a caller's mistake runs no fallback", func(t *testing.T) {
		is(t, client.Do(ctx, "absent", succeed, weir.Fallback(func(context.Context, error) (struct{}, error) { return struct{}{}, nil })), weir.ErrUnknownRule)
		is(t, client.Do(ctx, "plain", succeed, weir.Fallback(func(context.Context, error) (int, error) { return 0, nil })), weir.ErrInvalidArgument)
		is(t, client.Do(ctx, "plain", succeed, weir.Plan("pro")), weir.ErrInvalidArgument)
	})

	t.Run("a cancelled call, or an error that is no failure, counts as nothing", func(t *testing.T) {
		for range 3 {
			is(t, client.Do(ctx, "plain", fail, weir.Key("c"), weir.IsFailure(func(error) bool { return false })), errDown)
			brief, cancel := context.WithCancel(ctx)
			is(t, client.Do(brief, "plain", func(ctx context.Context) error { cancel(); return ctx.Err() }, weir.Key("c")), context.Canceled)
		}
		ok(t, client.Do(ctx, "plain", succeed, weir.Key("c")))
	})

	t.Run("a call holds a permit, and can settle its cost", func(t *testing.T) {
		ok(t, client.Do(ctx, "held", func(ctx context.Context) error {
			is(t, client.Do(ctx, "held", succeed, weir.Key("a")), weir.ErrBulkheadFull)
			decision, _ := weir.FromContext(ctx)
			return errorOf(client.Settle(ctx, decision, 2))
		}, weir.Key("a"), weir.Cost(5)))
		equal(t, used(client, "calls", "a"), 2)
		is(t, client.Do(ctx, "held", succeed, weir.Key("a"), weir.Cost(9)), weir.ErrOverLimit)
		ok(t, client.Do(ctx, "held", succeed, weir.Key("a"), weir.Cost(8)))
	})

	t.Run("a panic is a failure, and releases the permit", func(t *testing.T) {
		func() {
			defer func() { equal(t, recover(), any("broken")) }()
			_ = client.Do(ctx, "held", func(context.Context) error { panic("broken") }, weir.Key("panic"))
		}()
		reaches(t, "held", "panic", weir.StateOpen)
		until(t, "the permit is back", func() bool { return used(client, "slots", "panic") == 0 })
	})

	t.Run("a timeout ends the context, and counts while the call still hangs", func(t *testing.T) {
		err := client.Do(ctx, "hasty", func(ctx context.Context) error {
			<-ctx.Done()
			reaches(t, "hasty", "", weir.StateOpen)
			return ctx.Err()
		})
		is(t, err, weir.ErrTimeout)
		is(t, err, context.DeadlineExceeded)
	})

	t.Run("one call probes for the fleet, and a cancelled probe goes back", func(t *testing.T) {
		other := n.connect()
		is(t, client.Do(ctx, "probed", fail), errDown)
		reaches(t, "probed", "", weir.StateHalfOpen)
		brief, cancel := context.WithCancel(ctx)
		defer cancel()
		until(t, "it probes", func() bool {
			return errors.Is(other.Do(brief, "probed", func(ctx context.Context) error {
				is(t, client.Do(ctx, "probed", succeed), weir.ErrBreakerOpen)
				cancel()
				return ctx.Err()
			}), context.Canceled)
		})
		until(t, "it probes again", func() bool { return other.Do(ctx, "probed", succeed) == nil })
		reaches(t, "probed", "", weir.StateClosed)
	})

	t.Run("one that opens in an outage stays open when a node is back", func(t *testing.T) {
		cutOff(n, client, "calls")
		for range 2 {
			is(t, client.Do(ctx, "plain", fail, weir.Key("alone")), errDown)
		}
		n.start()
		until(t, "a node answers", func() bool { return !must(client.Peek(ctx, "calls", "any")).Degraded })
		is(t, client.Do(ctx, "plain", succeed, weir.Key("alone")), weir.ErrBreakerOpen)
	})

	t.Run("one that has since recovered is closed in the next outage", func(t *testing.T) {
		cutOff(n, client, "calls")
		is(t, client.Do(ctx, "probed", fail, weir.Key("twice")), errDown)
		n.start()
		until(t, "a node answers", func() bool { return !must(client.Peek(ctx, "calls", "any")).Degraded })
		reaches(t, "probed", "twice", weir.StateClosed)
		client.EndTrouble("probed", "twice")
		ok(t, client.Do(ctx, "probed", succeed, weir.Key("twice")))
		cutOff(n, client, "calls")
		equal(t, must(client.BreakerState("probed", "twice")), weir.StateClosed)
	})
}
