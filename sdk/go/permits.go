package weir

import (
	"context"
	"strings"
	"time"

	"weir.example/weir/internal/link"
)

// Permit is a decision under a concurrency rule. The client renews it until it is released.
type Permit struct {
	Decision
	client  *Client
	holding *holding
}

type permits struct {
	held   map[*holding]struct{}
	counts map[keyID]permitCount
}

// permitCount is a key's permits in this process: those that a node knows of, and those taken alone.
type permitCount struct{ known, alone float64 }

type holding struct {
	check
	// chargedAt names the permit in the store. It is 0 if that is unknown.
	chargedAt float64
	alone     bool
	timer     *time.Timer
	renewing  bool
	// released is set once its release has begun, and is closed when that has an outcome.
	released chan struct{}
}

// Permit takes a permit of a concurrency rule, with the options of Acquire.
func (c *Client) Permit(ctx context.Context, rule, key string, opts ...Option) (Permit, error) {
	c.mu.Lock()
	limit := c.rules.limit(rule)
	c.mu.Unlock()
	if limit != nil && limit.RenewMs == 0 {
		return Permit{}, invalid("a permit needs a concurrency rule; %.80q limits a rate", rule)
	}
	d, err := c.Acquire(ctx, rule, key, opts...)
	if err != nil {
		return Permit{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.hold(&d)
	// It is released, not settled.
	d.ID = 0
	return Permit{d, c, h}, nil
}

// Release gives the permit back, and waits until a node has confirmed that or the client's deadline has passed.
// On a refusal, or a second time, it does nothing.
func (p Permit) Release() {
	if p.holding != nil {
		p.client.mu.Lock()
		released := p.client.release(p.holding)
		p.client.mu.Unlock()
		<-released
	}
}

// holdAll holds the permits among an admission's checks.
func (c *Client) holdAll(d *Decision) (held []*holding) {
	if !d.Allowed {
		return nil
	}
	for _, each := range d.each() {
		if c.rules.limit(each.Rule).GetRenewMs() > 0 {
			if h := c.hold(&each); h != nil {
				held = append(held, h)
			}
		}
	}
	return held
}

func (c *Client) releaseAll(held []*holding) {
	for _, h := range held {
		c.release(h)
	}
}

func (c *Client) hold(d *Decision) *holding {
	if d.Reason != ReasonAllowed || d.Cost == 0 {
		return nil
	}
	h := &holding{check: check{d.keyID(), float64(d.Cost), d.Terms}, chargedAt: d.ChargedAt, alone: d.ChargedAt == 0}
	if h.alone {
		// It now counts for as long as it is held.
		k := c.key(h.keyID)
		k.mine = k.mine.remove(h.cost)
	}
	c.permits.held[h] = struct{}{}
	c.countPermit(h, h.cost)
	// The store may not count a degraded one.
	if d.Degraded {
		c.renewPermitIn(h, reportEvery)
	} else {
		c.renewPermitIn(h, c.renewalPeriod(h))
	}
	return h
}

func (c *Client) countPermit(h *holding, change float64) {
	count := c.permits.counts[h.keyID]
	if h.alone {
		count.alone += change
	} else {
		count.known += change
	}
	if c.permits.counts[h.keyID] = count; count == (permitCount{}) {
		delete(c.permits.counts, h.keyID)
	}
}

// renewalPeriod is 0 if the rules have no such concurrency rule.
func (c *Client) renewalPeriod(h *holding) time.Duration {
	return link.Duration(c.limitOf(h.keyID, c.knownKey(h.keyID)).GetRenewMs())
}

func (c *Client) renewPermitIn(h *holding, delay time.Duration) {
	h.timer = c.link.After(delay, func() {
		period := c.renewalPeriod(h)
		switch {
		case h.released != nil || strings.HasPrefix(h.key, standIn):
		case !c.link.Connected() || h.renewing || period == 0:
			c.renewPermitIn(h, reportEvery)
		default:
			c.renewPermitIn(h, period)
			c.renewPermit(h)
		}
	})
}

func (c *Client) renewPermit(h *holding) {
	h.renewing = true
	s := h.settlement()
	s.cost, s.renew = h.cost, true
	s.done = func(ok bool, chargedAt float64) {
		// Permits taken together share a time. If the answer is lost, quoting the old one again could free another's.
		h.renewing, h.chargedAt = false, chargedAt
		if h.released != nil {
			c.giveBack(h)
		} else if ok && h.alone {
			c.countPermit(h, -h.cost)
			h.alone = false
			c.countPermit(h, h.cost)
		}
	}
	c.settle(s)
}

func (c *Client) release(h *holding) <-chan struct{} {
	if h.released != nil {
		return h.released
	}
	h.released = make(chan struct{})
	h.timer.Stop()
	delete(c.permits.held, h)
	c.countPermit(h, -h.cost)
	if k := c.knownKey(h.keyID); k != nil && !h.alone {
		k.used = max(0, k.used-h.cost)
	}
	if !h.renewing {
		c.giveBack(h)
	}
	return h.released
}

func (c *Client) giveBack(h *holding) {
	if h.chargedAt == 0 || c.link.Closed() {
		close(h.released)
		return
	}
	s := h.settlement()
	s.id, s.keep, s.done = uuid(), true, func(bool, float64) { close(h.released) }
	c.settle(s)
}

func (h *holding) settlement() *settlement {
	return &settlement{keyID: h.keyID, charged: h.cost, chargedAt: h.chargedAt, terms: h.terms}
}
