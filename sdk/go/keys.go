package weir

import (
	"time"

	"weir.example/weir/internal/link"
	"weir.example/weir/weirpb"
)

const (
	// A refusal is repeated for at most this long. One made without the store is dropped sooner, to notice its return.
	longestRefusal         = time.Second
	longestDegradedRefusal = 250 * time.Millisecond
)

type keyID struct{ rule, key string }

func (id keyID) weight() int { return 1 + len(id.key)>>7 }

// keyState is what this process knows of one key.
type keyState struct {
	// own is the key's limit if it is not its rule's. It and refusal hold only under these rules.
	own     *weirpb.LimitSummary
	refusal *refusal
	rules   *rules

	// The last level that a node told: used at heardAt, and nothing from resetAt on.
	used             float64
	heardAt, resetAt time.Time
	// mine are the tokens that have been admitted alone since then.
	mine  admissions
	share *share

	// calls is the count since callsSince, towards a lease.
	calls, tokens float64
	callsSince    time.Time
}

type refusal struct {
	decision       Decision
	heardAt, until time.Time
}

func (c *Client) key(id keyID) *keyState {
	k := c.knownKey(id)
	if k == nil {
		k = &keyState{rules: c.rules}
		c.keys.set(id, k)
	}
	return k
}

func (c *Client) knownKey(id keyID) *keyState {
	k, _ := c.keys.get(id)
	if k != nil && k.rules != c.rules {
		k.own, k.refusal, k.rules = nil, nil, c.rules
	}
	return k
}

func (c *Client) limitOf(id keyID, k *keyState) *weirpb.LimitSummary {
	if k != nil && k.own != nil {
		return k.own
	}
	return c.rules.limit(id.rule)
}

func (k *keyState) hear(used float64, reset time.Duration, now time.Time) {
	k.used, k.heardAt, k.resetAt, k.mine = used, now, now.Add(reset), nil
}

// learn makes a decision of a node's answer, and keeps what that tells of each key. Of a gate, checks is nil.
func (c *Client) learn(response *weirpb.AcquireResponse, checks []check, peek bool) Decision {
	now, d := time.Now(), decisionOf(response)
	one := func(d *Decision, response *weirpb.AcquireResponse, i int, charged bool) {
		if i < len(checks) {
			d.Terms = checks[i].terms
		}
		if charged {
			c.markCharged(d)
		}
		// A breaker's answer has no level.
		if response.Used == nil {
			return
		}
		k := c.key(d.keyID())
		k.own = response.Summary
		k.hear(response.GetUsed(), d.ResetAfter, now)
		if charged {
			k.refusal = nil
		}
		if h := c.leases.held[d.keyID()]; h == nil {
			k.share = nil
		} else if charged {
			h.Heard(response.GetRemaining(), response.Cost)
		} else {
			h.Heard(response.GetRemaining(), 0)
		}
	}
	if len(response.Checks) == 0 {
		one(&d, response, 0, d.Allowed && !peek)
		return d
	}
	d.Checks = make([]Decision, len(response.Checks))
	for i, each := range response.Checks {
		d.Checks[i] = decisionOf(each)
		one(&d.Checks[i], each, i, d.Allowed && !peek)
	}
	return d
}

// learnPlain follows the answer to a call that could have been decided here.
func (c *Client) learnPlain(d *Decision, call *link.Call) {
	id, now := d.keyID(), time.Now()
	k := c.key(id)
	limit := c.limitOf(id, k)
	if limit.GetLeased() {
		c.countTowardsLease(id, k, limit, float64(d.Cost), now)
	}
	// A permit may come back at any moment, and no push would tell of the reset of a key that is barely used.
	if d.Allowed || limit.GetRenewMs() > 0 || d.Used <= 1 || !call.WaitUntil.IsZero() {
		return
	}
	longest := longestRefusal
	if d.Degraded {
		longest = longestDegradedRefusal
	}
	// The store decided at some time since the call left. Counted from then, the refusal does not outlive its truth.
	k.refusal = &refusal{*d, now, call.SentAt.Add(min(d.RetryAfter, longest))}
}

// recall repeats a recent refusal of the same cost.
func (c *Client) recall(k check) (Decision, bool) {
	state := c.knownKey(k.keyID)
	if state == nil || state.refusal == nil {
		return Decision{}, false
	}
	d, now := state.refusal.decision, time.Now()
	if float64(d.Cost) != k.cost || !now.Before(state.refusal.until) {
		return Decision{}, false
	}
	age := now.Sub(state.refusal.heardAt)
	if d.RetryAfter != Never {
		d.refuse(d.Reason, d.RetryAfter-age)
	}
	d.ResetAfter = ceilMs(max(0, d.ResetAfter-age))
	return d, true
}

func (c *Client) forgetRefusal(id keyID) {
	if k := c.knownKey(id); k != nil {
		k.refusal = nil
	}
}

// forget is for a key that has been reset.
func (c *Client) forget(id keyID) {
	if k := c.knownKey(id); k != nil {
		*k = keyState{own: k.own, rules: k.rules}
	}
	c.endLease(id)
}
