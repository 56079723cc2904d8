package weir

import (
	"math"
	"sort"
	"strings"
	"time"

	"weir.example/weir/internal/link"
	"weir.example/weir/weirpb"
)

const (
	// denyRetry is the retry time of a refusal by onFailure: deny.
	denyRetry = time.Second
	// permitRetry is short, since a permit may come back at any moment.
	permitRetry = 25 * time.Millisecond
	// shareBurst is how much of its share a key may take at a time.
	shareBurst = 200 * time.Millisecond
	// standIn starts the key of a sender whose real key no node has told. It is not valid UTF-8, so no real key has it.
	standIn = "\xff"
)

// share paces a key at the fair rate of its last grant.
type share struct {
	// rate is in tokens a second.
	rate float64
	// paidUntil is when what has been admitted has accrued.
	paidUntil time.Time
}

func (s *share) timeFor(tokens float64) time.Duration { return link.Duration(tokens / s.rate * 1000) }

// wait is 0 or less if cost fits now.
func (s *share) wait(cost float64, now time.Time) time.Duration {
	if !s.paidUntil.After(now) {
		return 0
	}
	return s.paidUntil.Sub(now) - max(0, shareBurst-s.timeFor(cost))
}

func (s *share) take(cost float64, now time.Time) {
	if s.paidUntil.Before(now) {
		s.paidUntil = now
	}
	s.paidUntil = s.paidUntil.Add(s.timeFor(cost))
}

// allowance is one key while no node answers.
type allowance struct {
	*keyState
	limit   *weirpb.LimitSummary
	permits permitCount
	fleet   float64
}

func (c *Client) allowanceOf(id keyID) allowance {
	k := c.key(id)
	return allowance{k, c.limitOf(id, k), c.permits.counts[id], c.fleet}
}

func (a allowance) hold() time.Duration { return link.Duration(a.limit.GetHoldMs()) }

// at gives what is left of the last level that was heard, and what this client has admitted since.
func (a allowance) at(t time.Time) (left, mine float64) {
	used := 0.0
	if t.Before(a.resetAt) {
		if used = a.used; a.limit.Bucket {
			used *= float64(a.resetAt.Sub(t)) / float64(a.resetAt.Sub(a.heardAt))
		}
	}
	return a.limit.Capacity - max(used, a.permits.known), a.mine.after(t.Add(-a.hold())).total() + a.permits.alone
}

func (a allowance) fits(cost float64, t time.Time) bool {
	left, mine := a.at(t)
	return mine+cost <= left && (mine == 0 || mine+cost <= math.Floor(left/a.fleet))
}

// reset is the time until nothing counts against the key.
func (a allowance) reset(now time.Time) time.Duration {
	reset := max(0, a.resetAt.Sub(now))
	if n := len(a.mine); n > 0 {
		reset = max(reset, a.mine[n-1].last.Add(a.hold()).Sub(now))
	}
	return ceilMs(reset)
}

// wait is the time until cost fits, which is 0 or less if it does now.
func (a allowance) wait(cost float64, now time.Time) time.Duration {
	switch {
	case a.share != nil:
		return a.share.wait(cost, now)
	case a.fits(cost, now):
		return 0
	case a.limit.RenewMs > 0:
		return permitRetry
	}
	// Usage only falls with time.
	ms := sort.Search(int(min(a.reset(now).Milliseconds(), math.MaxInt)), func(ms int) bool {
		return a.fits(cost, now.Add(time.Duration(ms)*time.Millisecond))
	})
	return time.Duration(max(1, ms)) * time.Millisecond
}

func (a allowance) take(cost float64, now time.Time) {
	a.mine = a.mine.after(now.Add(-a.hold())).add(cost, now)
	if a.share != nil {
		a.share.take(cost, now)
	}
}

func (a allowance) describe(d *Decision, now time.Time) {
	left, mine := a.at(now)
	d.Limit, d.Used = int64(a.limit.Limit), int64(math.Ceil(min(a.limit.Capacity, a.limit.Capacity-left+mine)))
	d.Remaining, d.ResetAfter = int64(max(0, math.Floor(left/a.fleet)-mine)), a.reset(now)
}

// decideAlone charges all of the checks or none, by what the client last heard.
func (c *Client) decideAlone(checks []check, peek bool) Decision {
	now, passes := time.Now(), true
	decisions := make([]Decision, len(checks))
	asked := map[keyID]float64{}
	for i, k := range checks {
		// One key may be named twice.
		asked[k.keyID] += k.cost
		decisions[i] = c.judge(k, asked[k.keyID], now)
		passes = passes && decisions[i].Allowed
	}
	for i, k := range checks {
		d, a := &decisions[i], c.allowanceOf(k.keyID)
		if passes && !peek {
			c.markCharged(d)
			if d.Reason == ReasonAllowed {
				c.chargeAlone(k, now)
			}
		}
		if a.limit != nil {
			a.describe(d, now)
		}
		if !d.Allowed && d.Reason != ReasonOverLimit && d.Reason != ReasonExceedsCapacity {
			d.Remaining = 0
		}
	}
	return combine(decisions)
}

func (c *Client) chargeAlone(k check, now time.Time) {
	a := c.allowanceOf(k.keyID)
	a.take(k.cost, now)
	if a.limit.GetRenewMs() == 0 && k.cost > 0 && !strings.HasPrefix(k.key, standIn) {
		c.owe(k, a.hold(), now)
	}
}

// judge decides one check, and charges nothing.
func (c *Client) judge(k check, cost float64, now time.Time) Decision {
	d := Decision{Allowed: true, Degraded: true, Reason: ReasonAllowed, Rule: k.rule, Key: k.key, Cost: int64(k.cost), Terms: k.terms}
	a := c.allowanceOf(k.keyID)
	mode, stop := c.onFailure, c.stopOn(k.keyID, a.limit, now)
	if a.limit != nil {
		mode = OnFailure(a.limit.OnFailure)
	}
	// The capacity that is known may not be that of this call's plan or limit.
	known := a.limit != nil && (a.own != nil || k.terms.message() == nil)
	switch {
	case known && cost > a.limit.Capacity && mode != Allow:
		d.refuse(ReasonExceedsCapacity, Never)
	case stop.left > 0:
		d.refuse(stop.reason, stop.left)
		// A pause is known, and no guess.
		d.Degraded = stop.reason != ReasonPaused
	case mode == Deny:
		d.refuse(ReasonUnavailable, denyRetry)
	case mode == Local && a.limit != nil:
		if !known {
			cost = min(cost, max(1, a.limit.Capacity))
		}
		if wait := a.wait(cost, now); wait > 0 {
			d.refuse(ReasonOverLimit, wait)
		}
	}
	if !d.Allowed && a.limit.GetShadow() {
		d.Allowed, d.Reason, d.RetryAfter = true, ReasonShadow, 0
	}
	return d
}
