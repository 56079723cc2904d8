package weir

import (
	"context"
	"math"
	"time"

	"weir.example/weir/internal/link"
	"weir.example/weir/weirpb"
)

// Never is the RetryAfter of a refusal that waiting cannot help.
const Never time.Duration = math.MaxInt64

// Reason is why a call was allowed or refused.
type Reason string

// The reasons of a Decision.
const (
	ReasonAllowed Reason = "allowed"
	// ReasonShadow allows a call that a shadow rule would have refused.
	ReasonShadow          Reason = "shadow"
	ReasonOverLimit       Reason = "over-limit"
	ReasonPaused          Reason = "paused"
	ReasonExceedsCapacity Reason = "exceeds-capacity"
	// ReasonUnavailable is a refusal by onFailure: deny.
	ReasonUnavailable Reason = "unavailable"
)

// Decision is the answer to a call. It may travel as JSON, and be settled by another process.
type Decision struct {
	// Allowed says that the call may go ahead, and has been charged.
	Allowed bool
	// Degraded says that it was decided without the store, because of an outage.
	Degraded bool
	Reason   Reason
	// Rule, Key and Cost are the check. Of several: the one that refused, or else the one with the least remaining.
	Rule, Key string
	Cost      int64
	// Used and Remaining are after this call. On a leased key they are an estimate.
	Limit, Used, Remaining int64
	// RetryAfter is 0 if the call is allowed, and Never if it can never pass.
	RetryAfter time.Duration
	// ResetAfter is the time until the key is back to its full allowance.
	ResetAfter time.Duration
	// Crossed has the marks of a quota, such as "80%", that this decision is the one to tell of.
	Crossed []string `json:",omitempty"`
	// Checks has each check's own decision, if there were several.
	Checks []Decision `json:",omitempty"`

	// ChargedAt is when the store charged it, in milliseconds on the store's clock, or 0.
	ChargedAt float64
	// ID, DecidedAt and Terms are for Settle. Only a charge has an ID, and only a degraded one DecidedAt, in Unix milliseconds.
	ID        uint32
	DecidedAt int64  `json:",omitempty"`
	Terms     *Terms `json:",omitempty"`
}

// Terms are the options of these names that a call was given.
type Terms struct {
	Plan, Anchor, Tenant, Priority string `json:",omitempty"`
	Limit                          *int64 `json:",omitempty"`
}

type decisionKey struct{}

// NewContext gives a context that carries a decision.
func NewContext(ctx context.Context, decision Decision) context.Context {
	return context.WithValue(ctx, decisionKey{}, decision)
}

// FromContext gives the decision that let in a middleware's request, or a protected call whose breaker has a limit.
func FromContext(ctx context.Context) (Decision, bool) {
	decision, ok := ctx.Value(decisionKey{}).(Decision)
	return decision, ok
}

// each gives the decision of each check.
func (d *Decision) each() []Decision {
	if len(d.Checks) > 0 {
		return d.Checks
	}
	return []Decision{*d}
}

func (d *Decision) keyID() keyID { return keyID{d.Rule, d.Key} }

func (d *Decision) refuse(reason Reason, retryAfter time.Duration) {
	if d.Allowed, d.Reason, d.RetryAfter = false, reason, retryAfter; retryAfter != Never {
		d.RetryAfter = max(time.Millisecond, ceilMs(retryAfter))
	}
}

// markCharged gives an admission what Settle needs.
func (c *Client) markCharged(d *Decision) {
	c.lastID = c.lastID%math.MaxUint32 + 1
	if d.ID = c.lastID; d.Degraded {
		d.DecidedAt = time.Now().UnixMilli()
	}
}

func decisionOf(r *weirpb.AcquireResponse) Decision {
	d := Decision{
		Allowed: r.GetAllowed(), Degraded: r.Degraded, Reason: Reason(r.Reason),
		Rule: r.Rule, Key: r.Key, Cost: int64(r.Cost),
		Limit: int64(r.GetLimit()), Used: int64(math.Ceil(r.GetUsed())), Remaining: int64(r.GetRemaining()),
		ResetAfter: link.Duration(r.ResetMs), Crossed: r.Crossed, ChargedAt: r.ChargedAt,
	}
	if !d.Allowed {
		d.RetryAfter = retryAfterOf(r.RetryAfterMs)
	}
	return d
}

func retryAfterOf(ms *float64) time.Duration {
	if ms == nil {
		return Never
	}
	return link.Duration(math.Ceil(*ms))
}

// combine speaks for several checks with the one that refuses longest, or else the one with the least remaining.
func combine(checks []Decision) Decision {
	d := checks[0]
	if len(checks) == 1 {
		return d
	}
	degraded := false
	for _, other := range checks {
		degraded = degraded || other.Degraded
		if other.RetryAfter > d.RetryAfter || d.Allowed && other.Allowed && other.Remaining < d.Remaining {
			d = other
		}
	}
	d.Checks, d.Degraded = checks, degraded
	return d
}

func ceilMs(d time.Duration) time.Duration {
	return (d + time.Millisecond - 1).Truncate(time.Millisecond)
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// message has the terms that select a key's limit. It is nil if there are none.
func (t *Terms) message() *weirpb.Terms {
	if t == nil || t.Plan == "" && t.Anchor == "" && t.Limit == nil {
		return nil
	}
	terms := &weirpb.Terms{Plan: optional(t.Plan), Anchor: optional(t.Anchor)}
	if t.Limit != nil {
		terms.Limit = new(float64(*t.Limit))
	}
	return terms
}
