// Package lease is a holder's side of one leased key: it spends the stock, and says what to tell the key's owner.
// It has no lock, no timer and no network.
package lease

import (
	"time"

	"weir.example/weir/internal/link"
	"weir.example/weir/weirpb"
)

const (
	// round is the usual time between renewals, and calmRound that of a key far from its limit.
	round     = 100 * time.Millisecond
	calmRound = 4 * round
	// A limited holder spreads a grant over this part of the round, so that it is spent before the next.
	pacedPart = 0.8
	// After this many slow renewals in a row, calls that find no tokens go to the node. One may be a pause.
	slowRenewals = 2
	// A busy caller's next call comes sooner than this, and so is not taken for one that has waited.
	shortestWait = 10 * time.Millisecond
)

// Lease is the tokens that this process holds of one key.
type Lease struct {
	Limit *weirpb.LimitSummary
	// RenewAt is when the next renewal is due.
	RenewAt time.Time
	// Ending makes the next renewal the last.
	Ending bool

	stock  stock
	demand demand
	grant  *weirpb.Grant
	// inStore is what the store last said is left there, and resetAt when its usage ends.
	inStore float64
	resetAt time.Time
	direct  float64

	// limited refuses a call that finds no tokens here. Otherwise it goes to the node.
	limited    bool
	pacedUntil time.Time
	// pace is in tokens a nanosecond.
	pace float64
	// retryAt is when the last call was told to come back, if it was refused.
	retryAt time.Time

	canRenewEarly, reportedStock, ranDry bool
	slow                                 int
}

// New gives a lease with no tokens, whose first renewal is due.
func New(limit *weirpb.LimitSummary, now time.Time) *Lease {
	return &Lease{
		Limit:   limit,
		RenewAt: now,
		stock:   stock{window: !limit.Bucket},
		demand:  demand{cost: 1, measuredAt: now, quietCheckAt: now.Add(time.Second)},
		grant:   &weirpb.Grant{},
	}
}

// Held is the number of tokens in hand.
func (l *Lease) Held() float64 { return l.stock.held }

// Level estimates what the key has left, and the time until it has all again.
func (l *Lease) Level(now time.Time) (remaining float64, reset time.Duration) {
	if l.stock.window {
		reset = max(0, l.resetAt.Sub(now))
	} else {
		reset = link.Duration(l.grant.ResetMs)
	}
	return min(l.Limit.Capacity, l.stock.held+l.inStore), reset
}

// Count adds calls to the demand. A call counts once, however often it tries to take.
func (l *Lease) Count(tokens, calls float64) {
	l.demand.asked += tokens
	l.demand.calls += calls
}

// Take spends cost tokens, if they are here.
func (l *Lease) Take(cost float64, now time.Time) (Lot, bool) {
	reserve := 0.0
	if l.limited {
		reserve = max(0, float64(l.pacedUntil.Sub(now))) * l.pace
	}
	lot, ok := l.stock.take(cost, reserve, now)
	if ok {
		l.retryAt = time.Time{}
	}
	return lot, ok
}

// Obstructs says whether a call that finds too few tokens could be refused only because the key's tokens are split
// between this stock and the store. If so, the lease must end first.
func (l *Lease) Obstructs(cost float64, now time.Time) bool {
	if l.stock.window {
		return l.stock.held > 0 && cost > l.inStore
	}
	return !l.retryAt.IsZero() && !now.Before(l.retryAt) && !l.grant.Shared
}

// Refuse says whether this holder has had its share, and if so about how long until cost can be taken.
func (l *Lease) Refuse(cost float64, now time.Time) (time.Duration, bool) {
	held, share := l.stock.held, l.grant.Share
	// Smaller calls would spend the share before it covered this one.
	if tooLarge := l.grant.Shared && cost > max(1, held, share*round.Seconds()); !l.limited || tooLarge {
		return 0, false
	}
	wait := max(shortestWait, l.RenewAt.Sub(now))
	if held >= cost && l.pace > 0 {
		wait = max(shortestWait, l.pacedUntil.Sub(now)-time.Duration((held-cost)/l.pace))
	} else if share > 0 {
		wait = max(wait, link.Duration((cost-held)*1000/share))
	}
	l.retryAt = now.Add(wait)
	return wait, true
}

// Miss notes a call that found no tokens, and says whether a renewal ahead of time may bring some.
func (l *Lease) Miss() bool {
	l.ranDry = l.ranDry || l.canRenewEarly
	return l.canRenewEarly
}

// Slow says that renewals take too long for a call to wait for one.
func (l *Lease) Slow() bool { return l.slow >= slowRenewals }

// Heard takes note of a call that the node has answered itself, and of the tokens that it got.
func (l *Lease) Heard(remaining, tokens float64) {
	l.direct += tokens
	// A window does not refill, so this level is newer than the grant's.
	if l.stock.window {
		l.inStore = remaining
	}
}

// End gives up the stock. Tokens that are still on their way go back too.
func (l *Lease) End() {
	l.stock.handBack(l.stock.held)
	l.Ending, l.limited = true, false
}

// Renewal is what to tell the owner now. If it has Release set, the lease is over.
func (l *Lease) Renewal(key string, now time.Time) *weirpb.Renewal {
	calm, shared, length := l.grant.Calm, l.grant.Shared, round
	if calm {
		// Tokens that would expire during a long round are swapped for fresh ones now.
		length = calmRound
		l.stock.expire(now.Add(calmRound))
	}
	l.stock.expire(now)
	l.demand.measure(now)
	if calm || !shared {
		l.demand.holdGrowth(now)
	}
	if l.ranDry {
		l.demand.grow(l.Limit.Capacity/max(1, l.Limit.HoldMs)*1000, calm && !shared, now)
	}
	if wanted := l.demand.stock(length); l.demand.quiet(now) || l.Ending {
		l.End()
	} else if l.stock.held > 2*wanted {
		l.stock.handBack(l.stock.held - wanted)
	}
	renewal := &weirpb.Renewal{
		Rule: l.Limit.Rule, Key: key, Window: l.stock.window, Release: l.Ending,
		Demand: l.demand.rate, Cost: l.demand.cost, Direct: l.direct,
	}
	l.stock.report(renewal)
	l.direct, l.reportedStock = 0, renewal.Held > 0
	return renewal
}

// Accept takes a grant. Counted from sentAt, when the renewal left, its tokens never outlive their lifetime.
func (l *Lease) Accept(grant *weirpb.Grant, sentAt, now time.Time) {
	// A draw brings one bucket at most, so a lease cannot carry a rate that fills most of it during a round trip.
	if l.Limit.Bucket && min(l.demand.rate, grant.Share)*now.Sub(sentAt).Seconds() > 0.6*l.Limit.Capacity {
		l.slow++
	} else {
		l.slow = 0
	}
	renewIn := link.Duration(grant.RenewInMs)
	l.grant, l.inStore, l.resetAt = grant, grant.Remaining, now.Add(link.Duration(grant.ResetMs))
	l.limited, l.RenewAt, l.ranDry = grant.Limited && !l.Slow(), now.Add(renewIn), false
	l.canRenewEarly = (grant.Tokens > 0 || grant.Calm && l.reportedStock) && !grant.Limited
	// This owner does not know of the stock.
	if l.stock.window && !Informative(grant) {
		l.stock.handBack(l.stock.held)
	}
	l.stock.add(Lot{grant.Tokens, sentAt.Add(link.Duration(grant.TtlMs)), grant.ChargedAt, grant.Degraded})
	l.pacedUntil, l.pace = now, 0
	if paced := time.Duration(float64(renewIn) * pacedPart); grant.Limited && paced > 0 {
		l.pacedUntil, l.pace = now.Add(paced), grant.Tokens/float64(paced)
	}
	if l.Ending {
		l.End()
	}
}

// Fail is for a renewal with no answer. The tokens in hand stay good, but no refusal can rest on an old grant.
func (l *Lease) Fail(now time.Time) {
	l.limited, l.canRenewEarly, l.ranDry, l.RenewAt = false, false, false, now.Add(round)
}

// Informative says whether a grant tells the key's level. One that merely declines does not.
func Informative(grant *weirpb.Grant) bool { return grant.ChargedAt > 0 || grant.Degraded }
