package main

import (
	"context"
	"log"
	"sync"
	"time"

	weirv1 "weir.example/client/gen/weir/v1"
)

// round is the wait before the first renewal, and after one that failed.
const round = 100 * time.Millisecond

// lot is what is left of one grant.
type lot struct {
	tokens    float64
	expiresAt time.Time
}

// Lease decides a busy token-bucket key in this process, from tokens paid for in advance.
type Lease struct {
	client    *Client
	rule, key string

	mu                 sync.Mutex
	lots               []lot
	limited            bool
	renewedAt, renewAt time.Time
	// Since the last renewal.
	asked, consumed, refused, returned, direct float64
}

// Lease starts a lease. Keep one for each key, and Release it at the end.
func (c *Client) Lease(rule, key string) *Lease {
	now := time.Now()
	return &Lease{client: c, rule: rule, key: key, renewedAt: now, renewAt: now.Add(round)}
}

// Take charges one token. It asks the cluster only if the lease cannot decide; local says which happened.
func (l *Lease) Take(ctx context.Context) (allowed, local bool, err error) {
	if allowed, local = l.spend(ctx); local {
		return allowed, true, nil
	}
	if allowed, err = l.client.Acquire(ctx, l.rule, l.key); allowed {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.direct++
	}
	return allowed, false, err
}

// Release hands back the tokens that are left.
func (l *Lease) Release(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renew(ctx, true)
}

func (l *Lease) spend(ctx context.Context) (allowed, decided bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.asked++
	if time.Now().After(l.renewAt) {
		l.renew(ctx, false)
	}
	l.dropLots(false)
	switch {
	case len(l.lots) > 0:
		l.lots[0].tokens--
		l.consumed++
		return true, true
	case l.limited:
		l.refused++
		return false, true
	}
	return false, false
}

// dropLots sets aside the spent and expired lots, or all of them, for the next renewal to hand back.
func (l *Lease) dropLots(all bool) {
	for len(l.lots) > 0 && (all || l.lots[0].tokens < 1 || time.Now().After(l.lots[0].expiresAt)) {
		l.returned += l.lots[0].tokens
		l.lots = l.lots[1:]
	}
}

func (l *Lease) renew(ctx context.Context, release bool) {
	l.dropLots(release)
	sentAt := time.Now()
	renewal := &weirv1.Renewal{
		Rule: l.rule, Key: l.key, Cost: 1, Release: release,
		Demand:   l.asked / max(sentAt.Sub(l.renewedAt), time.Millisecond).Seconds(),
		Consumed: l.consumed, Returned: l.returned, Direct: l.direct,
	}
	for _, lot := range l.lots {
		renewal.Held += lot.tokens
	}
	usage := &weirv1.Usage{Rule: l.rule, Allowed: l.consumed, Refused: l.refused}
	l.asked, l.consumed, l.refused, l.returned, l.direct, l.renewedAt = 0, 0, 0, 0, 0, sentAt

	answer, err := l.client.report(ctx, &weirv1.ReportRequest{
		Renewals: []*weirv1.Renewal{renewal},
		Usage:    []*weirv1.Usage{usage},
	})
	if err != nil {
		// The tokens in hand stay good, but no refusal may rest on an old grant.
		log.Printf("a lease was not renewed: %v", err)
		l.limited, l.renewAt = false, time.Now().Add(round)
		return
	}
	grant := answer.Grants[0]
	l.lots = append(l.lots, lot{grant.Tokens, sentAt.Add(milliseconds(grant.TtlMs))})
	l.limited, l.renewAt = grant.Limited, time.Now().Add(milliseconds(grant.RenewInMs))
}

func milliseconds(count float64) time.Duration {
	return time.Duration(count * float64(time.Millisecond))
}
