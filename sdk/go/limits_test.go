package weir_test

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"weir.example/weir"
)

const limitRules = `
limits:
  login: { limit: 3, per: 1h }
  tokens: { limit: 1000, per: 1h, plans: { pro: { limit: 5000 } } }
  guess: { limit: 1000, per: 1h, mode: optimistic }
  roomy: { limit: 1000000000, per: 1h }
  exact: { limit: 1000000000, per: 1h, mode: exact }
  scarce: { limit: 200000, per: 10m }
  tight: { limit: 500, per: 1s, burst: 100 }
  exports: { concurrency: 1, expiresAfter: 1h }
  brief: { concurrency: 1, expiresAfter: 1s }
  trial: { limit: 1, per: 1h, shadow: true }
  paced: { limit: 1, per: 200ms, burst: 1 }
`

func is(t *testing.T, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want one like: %v", err, kind)
	}
}

func used(client *weir.Client, rule, key string, options ...weir.Option) int64 {
	return must(client.Peek(context.Background(), rule, key, options...)).Used
}

// cutOff kills the node, and waits until the client knows.
func cutOff(n *node, client *weir.Client, rule string) {
	n.kill()
	until(n.t, "it decides alone", func() bool { return must(client.Peek(context.Background(), rule, "any")).Degraded })
}

func TestBadInputIsAnErrorAlsoInAnOutage(t *testing.T) {
	n, ctx := startNode(t, limitRules), t.Context()
	client := n.connect()
	check := func() {
		for message, err := range map[string]error{
			"1025 characters":       errorOf(client.Acquire(ctx, "login", strings.Repeat("k", 1025))),
			"1026 characters":       errorOf(client.Acquire(ctx, "login", strings.Repeat("😀", 513))),
			"key is not valid":      errorOf(client.Acquire(ctx, "login", "\xff")),
			"tenant is not valid":   errorOf(client.Acquire(ctx, "login", "a", weir.Tenant("\xff"))),
			"cost must be":          errorOf(client.Acquire(ctx, "login", "a", weir.Cost(-1))),
			"limit must be":         errorOf(client.Acquire(ctx, "login", "a", weir.Limit(-1))),
			"anchor must be":        errorOf(client.Acquire(ctx, "login", "a", weir.Anchor("2026-02-30"))),
			"MaxWait must be":       errorOf(client.Acquire(ctx, "login", "a", weir.MaxWait(25*time.Hour))),
			"Key is not an option":  errorOf(client.Acquire(ctx, "login", "a", weir.Key("a"))),
			"MaxWait is not an":     errorOf(client.Peek(ctx, "login", "a", weir.MaxWait(time.Second))),
			"checks, not 0":         errorOf(client.AcquireAll(ctx, nil)),
			"checks, not 65":        errorOf(client.AcquireAll(ctx, make([]weir.Check, 65))),
			"needs a concurrency":   errorOf(client.Permit(ctx, "login", "a")),
			"cannot be reset":       errorOf(client.Reset(ctx, "exports", "a")),
			"a pause must be":       errorOf(client.Pause(ctx, "login", "a", -time.Second)),
			"nothing to settle":     errorOf(client.Settle(ctx, must(client.Peek(ctx, "login", "a")), 1)),
			"headers must be ietf,": errorOf(client.Gate(ctx, weir.GateRequest{Headers: "all"})),
		} {
			is(t, err, weir.ErrInvalidArgument)
			contains(t, err, message)
		}
		is(t, errorOf(client.Acquire(ctx, "absent", "a")), weir.ErrUnknownRule)
		equal(t, used(client, "login", "a"), 0)
	}
	check()
	is(t, errorOf(client.Acquire(ctx, "tokens", "a", weir.Plan("gold"))), weir.ErrUnknownRule)
	longest := must(client.Acquire(ctx, "login", strings.Repeat("é", 1024)))
	equal(t, longest.Allowed && !longest.Degraded, true)
	cutOff(n, client, "login")
	check()
	ok(t, client.Close())
	is(t, errorOf(client.Acquire(ctx, "login", "a")), weir.ErrClosed)
}

func TestConnectNamesWhatIsWrong(t *testing.T) {
	const address = "127.0.0.1:1"
	ctx := t.Context()
	for message, err := range map[string]error{
		`not ""`:                 errorOf(weir.Connect(ctx, "")),
		`not "127.0.0.1:70000"`:  errorOf(weir.Connect(ctx, "127.0.0.1:70000")),
		`not "http://127.0.0.1"`: errorOf(weir.Connect(ctx, "http://127.0.0.1")),
		"onFailure":              errorOf(weir.Connect(ctx, address, weir.WithOnFailure("maybe"))),
		"token":                  errorOf(weir.Connect(ctx, address, weir.WithToken(""))),
		"deadline":               errorOf(weir.Connect(ctx, address, weir.WithDeadline(250))),
		"cannot read a TLS file": errorOf(weir.Connect(ctx, address, weir.WithTLSFiles(weir.TLSFiles{CA: t.TempDir() + "/absent"}))),
	} {
		is(t, err, weir.ErrInvalidArgument)
		contains(t, err, message)
	}
}

func TestLimits(t *testing.T) {
	n, ctx := startNode(t, limitRules), t.Context()
	client, other := n.connect(), n.connect()

	t.Run("a decision settles once, after a trip as JSON", func(t *testing.T) {
		estimate := must(client.Acquire(ctx, "tokens", "json", weir.Cost(2000), weir.Plan("pro")))
		var copied weir.Decision
		ok(t, json.Unmarshal(must(json.Marshal(estimate)), &copied))
		equal(t, must(other.Settle(ctx, copied, 1500)), true)
		equal(t, must(client.Settle(ctx, estimate, 100)), false)
		equal(t, used(client, "tokens", "json", weir.Plan("pro")), 1500)
	})

	t.Run("a visitor who has left still pays the true cost", func(t *testing.T) {
		request, leave := context.WithCancel(ctx)
		estimate := must(client.Acquire(request, "tokens", "left", weir.Cost(10)))
		leave()
		client.Settle(request, estimate, 900)
		until(t, "it is charged", func() bool { return used(client, "tokens", "left") == 900 })
	})

	t.Run("a refund on an optimistic rule is made", func(t *testing.T) {
		for range 3 {
			estimate := must(client.Acquire(ctx, "guess", "a", weir.Cost(10)))
			equal(t, must(client.Settle(ctx, estimate, 4)), true)
		}
		equal(t, used(other, "guess", "a"), 12)
	})

	t.Run("a lease pays for a busy key, and each call counts once", func(t *testing.T) {
		busy := n.connect()
		var running sync.WaitGroup
		for range 8 {
			running.Go(func() {
				for range 25_000 {
					if d := must(busy.Acquire(ctx, "roomy", "busy")); !d.Allowed || d.Degraded {
						t.Errorf("%+v", d)
						return
					}
				}
			})
		}
		running.Wait()
		ok(t, busy.Close())
		until(t, "the stock is handed back", func() bool { return used(other, "roomy", "busy") == 200_000 })
		until(t, "the node has counted them", func() bool {
			return n.metric(`weir_decisions_total{rule="roomy",outcome="allowed"`) == 200_000
		})
	})

	t.Run("two holders use all of a leased window, and no more", func(t *testing.T) {
		var allowed atomic.Int64
		until(t, "the limit is spent", func() bool {
			var running sync.WaitGroup
			for _, each := range []*weir.Client{client, client, other, other} {
				running.Go(func() {
					for must(each.Acquire(ctx, "scarce", "a", weir.Cost(5))).Allowed {
						allowed.Add(5)
					}
				})
			}
			running.Wait()
			return allowed.Load() >= 200_000
		})
		equal(t, allowed.Load(), 200_000)
	})

	t.Run("an overloaded bucket is not exceeded", func(t *testing.T) {
		startedAt, allowed := time.Now(), 0
		for allowed < 500 {
			for _, each := range []*weir.Client{client, other} {
				if must(each.Acquire(ctx, "tight", "a")).Allowed {
					allowed++
				}
			}
		}
		equal(t, float64(allowed) <= 100+500*time.Since(startedAt).Seconds(), true)
	})

	t.Run("a permit is renewed past its expiry", func(t *testing.T) {
		permit := must(client.Permit(ctx, "brief", "a"))
		equal(t, must(other.Permit(ctx, "brief", "a", weir.MaxWait(1500*time.Millisecond))).Allowed, false)
		permit.Release()
		permit.Release()
		equal(t, must(other.Permit(ctx, "brief", "a", weir.MaxWait(patience))).Allowed, true)
	})

	t.Run("closing ends a wait, and releases permits", func(t *testing.T) {
		closing := n.connect()
		must(closing.Permit(ctx, "exports", "own"))
		held := must(client.Permit(ctx, "exports", "taken"))
		waited := make(chan error)
		go func() { waited <- errorOf(closing.Permit(ctx, "exports", "taken", weir.MaxWait(time.Hour))) }()
		used(closing, "exports", "taken")
		ok(t, closing.Close())
		is(t, <-waited, weir.ErrClosed)
		held.Release()
		until(t, "both are free", func() bool { return used(other, "exports", "own")+used(other, "exports", "taken") == 0 })
	})

	t.Run("a call that is cancelled on its way is refunded", func(t *testing.T) {
		n.signal(syscall.SIGSTOP)
		brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		_, err := client.Acquire(brief, "login", "cancelled")
		n.signal(syscall.SIGCONT)
		is(t, err, context.DeadlineExceeded)
		until(t, "it is refunded", func() bool { return used(client, "login", "cancelled") == 0 })
	})

	t.Run("a burst makes no decision degraded", func(t *testing.T) {
		hasty := n.connect(weir.WithDeadline(2 * time.Second))
		var degraded atomic.Int64
		var running sync.WaitGroup
		for i := range 20_000 {
			running.Go(func() {
				if must(hasty.Acquire(ctx, "exact", strconv.Itoa(i))).Degraded {
					degraded.Add(1)
				}
			})
		}
		running.Wait()
		equal(t, degraded.Load(), 0)
	})
}

func TestOutage(t *testing.T) {
	n, ctx := startNode(t, limitRules), t.Context()
	client := n.connect()
	held := must(client.Permit(ctx, "exports", "a"))
	before := must(client.Acquire(ctx, "tokens", "before", weir.Cost(100)))
	waited := make(chan weir.Permit)
	go func() { waited <- must(client.Permit(ctx, "exports", "a", weir.MaxWait(time.Hour))) }()
	cutOff(n, client, "login")

	// A wait goes on alone, and permits count while they are held.
	held.Release()
	permit := <-waited
	equal(t, permit.Allowed && permit.Degraded, true)
	equal(t, must(client.Permit(ctx, "exports", "a")).Allowed, false)
	for range 2 {
		equal(t, must(client.Acquire(ctx, "paced", "a", weir.MaxWait(patience))).Allowed, true)
	}

	both := []weir.Check{{Rule: "tokens", Key: "all"}, {Rule: "login", Key: "all", Options: []weir.Option{weir.Cost(2)}}}
	equal(t, must(client.AcquireAll(ctx, both)).Allowed, true)
	equal(t, must(client.AcquireAll(ctx, both)).Rule, "login")
	equal(t, used(client, "tokens", "all"), 1)
	equal(t, must(client.Acquire(ctx, "login", "a", weir.Cost(4))).RetryAfter, weir.Never)
	must(client.Acquire(ctx, "trial", "a"))
	equal(t, must(client.Acquire(ctx, "trial", "a")).Reason, weir.ReasonShadow)

	estimate := must(client.Acquire(ctx, "tokens", "during", weir.Cost(500)))
	equal(t, must(client.Settle(ctx, estimate, 200)), true)
	equal(t, must(client.Settle(ctx, estimate, 0)), false)
	equal(t, must(client.Settle(ctx, before, 0)), false)
	equal(t, must(client.Settle(ctx, must(client.Acquire(ctx, "tokens", "more", weir.Cost(10))), 70)), true)
	equal(t, must(client.Pause(ctx, "login", "paused", time.Hour)), false)
	equal(t, must(client.Acquire(ctx, "login", "paused")).Reason, weir.ReasonPaused)
	for i := range 2000 {
		must(client.Acquire(ctx, "login", strconv.Itoa(i)))
	}

	n.start()
	witness := n.connect()
	until(t, "the node has heard it all", func() bool {
		return used(witness, "tokens", "during") == 200 && used(witness, "tokens", "more") == 70 &&
			used(witness, "exports", "a") == 1 && must(witness.Peek(ctx, "login", "paused")).Reason == weir.ReasonPaused
	})
	permit.Release()
	ok(t, client.Close())
	equal(t, used(witness, "exports", "a"), 0)
	for i := 0; i < 2000; i += 50 {
		equal(t, used(witness, "login", strconv.Itoa(i)), 1)
	}
}
