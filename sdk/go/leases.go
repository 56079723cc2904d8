package weir

import (
	"context"
	"slices"
	"time"

	"weir.example/weir/internal/lease"
	"weir.example/weir/internal/link"
	"weir.example/weir/weirpb"
)

const (
	// A key gets a lease once it has had this many calls within busyWithin.
	busyCalls  = 5
	busyWithin = 500 * time.Millisecond
	maxLeases  = 10_000
	// maxRefills is how many renewals one call waits for, if others keep taking what they bring.
	maxRefills = 3
)

type leases struct {
	held map[keyID]*heldLease
	// due are to be renewed with the next flush.
	due     []*heldLease
	reports int
}

// heldLease is a lease with its renewals.
type heldLease struct {
	*lease.Lease
	id    keyID
	timer *time.Timer
	// renewal is set from when one is due until its outcome.
	renewal *renewal
	// paid counts the calls that it has paid for since the last renewal, and degraded those of them.
	paid, degraded float64
}

type renewal struct {
	done chan struct{}
	// timedOut says that it was given up while the node was still connected.
	timedOut bool
}

type leaseResult int

const (
	leaseMissed leaseResult = iota
	leaseDecided
	// leaseUnanswered is for a call that has spent its deadline waiting for a renewal.
	leaseUnanswered
)

// fromLease decides a call from its key's lease, if it can. It may wait for a renewal, since the store could refuse the
// call for want of the very tokens that are on their way here.
func (c *Client) fromLease(ctx context.Context, k check, mayWait bool, d *Decision) leaseResult {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.leases.held[k.keyID]
	if h == nil || k.cost > h.Limit.Capacity || c.closed {
		return leaseMissed
	}
	h.Count(k.cost, 1)
	for refills := 0; ; refills++ {
		now := c.link.Now()
		if lot, ok := h.Take(k.cost, now); ok {
			h.describe(d, k, now)
			if h.paid++; lot.Degraded {
				d.Degraded = true
				h.degraded++
			} else {
				d.ChargedAt = lot.ChargedAt
			}
			c.markCharged(d)
			return leaseDecided
		}
		if c.link.Down {
			return leaseMissed
		}
		if refills == 0 && h.renewal == nil && h.Obstructs(k.cost, now) {
			c.endLease(h.id)
		} else if mayWait {
			if h.Miss() {
				c.renewSoon(h)
			}
			return leaseMissed
		} else if retryAfter, refused := h.Refuse(k.cost, now); refused {
			h.describe(d, k, now)
			d.refuse(ReasonOverLimit, retryAfter)
			c.count(d)
			return leaseDecided
		} else if h.Miss() && refills < maxRefills {
			c.renewSoon(h)
		}
		pending := h.renewal
		if pending == nil || refills == maxRefills || h.Slow() && !h.Ending {
			return leaseMissed
		}
		c.mu.Unlock()
		_, err := wait(ctx, pending.done)
		c.mu.Lock()
		if pending.timedOut {
			return leaseUnanswered
		}
		if err != nil || c.leases.held[k.keyID] != h {
			return leaseMissed
		}
	}
}

func (h *heldLease) describe(d *Decision, k check, now time.Time) {
	remaining, reset := h.Level(now)
	d.Allowed, d.Reason, d.Rule, d.Key, d.Cost = true, ReasonAllowed, k.rule, k.key, int64(k.cost)
	d.Limit, d.Remaining, d.ResetAfter = int64(h.Limit.Limit), int64(remaining), ceilMs(reset)
	d.Used = int64(h.Limit.Capacity) - d.Remaining
}

// countTowardsLease counts a call that a node has answered, and takes a lease if the key is busy.
func (c *Client) countTowardsLease(id keyID, k *keyState, limit *weirpb.LimitSummary, cost float64, now time.Time) {
	if c.leases.held[id] != nil {
		return
	}
	if now.Sub(k.callsSince) > busyWithin {
		k.calls, k.tokens, k.callsSince = 0, 0, now
	}
	k.calls++
	k.tokens += cost
	if k.calls < busyCalls || len(c.leases.held) >= maxLeases || c.closed || c.stopOn(id, limit, now).left > 0 {
		return
	}
	h := &heldLease{Lease: lease.New(limit, now), id: id}
	h.Count(k.tokens, k.calls)
	k.calls, k.tokens = 0, 0
	c.leases.held[id] = h
	c.renewSoon(h)
}

func (c *Client) renewSoon(h *heldLease) {
	if h.renewal != nil || c.leases.held[h.id] != h {
		return
	}
	if h.timer != nil {
		h.timer.Stop()
	}
	h.renewal = &renewal{done: make(chan struct{})}
	c.leases.due = append(c.leases.due, h)
	c.link.Wake()
}

func (c *Client) endLease(id keyID) {
	if h := c.leases.held[id]; h != nil {
		h.End()
		c.renewSoon(h)
	}
}

func (c *Client) endLeases() {
	for id := range c.leases.held {
		c.endLease(id)
	}
}

func (c *Client) sendRenewals() {
	for len(c.leases.due) > 0 && c.leases.reports < maxReports {
		batch := slices.Clone(c.leases.due[:min(len(c.leases.due), maxEntries)])
		c.leases.due = c.leases.due[len(batch):]
		c.renew(batch)
	}
}

func (c *Client) renew(batch []*heldLease) {
	sentAt, report := time.Now(), &weirpb.ReportRequest{}
	for _, h := range batch {
		report.Renewals = append(report.Renewals, h.Renewal(h.id.key, sentAt))
		c.countLeased(h)
	}
	c.leases.reports++
	c.link.Report(report, func(response *weirpb.ReportResponse, err error) {
		c.leases.reports--
		now, grants := time.Now(), response.GetGrants()
		for i, h := range batch {
			h.renewal.timedOut = err != nil && now.Sub(sentAt) > c.link.Deadline/2
			close(h.renewal.done)
			h.renewal = nil
			if report.Renewals[i].Release {
				delete(c.leases.held, h.id)
				continue
			}
			if i < len(grants) {
				c.accept(h, grants[i], sentAt, now)
			} else {
				h.Fail(now)
			}
			if h.Ending {
				c.renewSoon(h)
			} else {
				h.timer = c.link.After(h.RenewAt.Sub(now), func() { c.renewSoon(h) })
			}
		}
		if len(c.leases.due) > 0 {
			c.link.Wake()
		}
	})
}

func (c *Client) accept(h *heldLease, grant *weirpb.Grant, sentAt, now time.Time) {
	h.Accept(grant, sentAt, now)
	if h.Ending || !lease.Informative(grant) {
		return
	}
	k := c.key(h.id)
	k.hear(h.Limit.Capacity-grant.Remaining, link.Duration(grant.ResetMs), now)
	if k.share = nil; grant.Share > 0 {
		k.share = &share{rate: grant.Share}
	}
}
