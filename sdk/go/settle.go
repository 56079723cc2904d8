package weir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"weir.example/weir/internal/link"
	"weir.example/weir/weirpb"
)

// maxKept is how many settlements may wait for a node to return.
const maxKept = 100_000

type settlements struct {
	queue   []*settlement
	reports int
	// kept got no answer, and go again when a node is back.
	kept []*settlement
	// madeAlone has the ids of those that no store could check for a repeat.
	madeAlone table[settlementID, struct{}]
}

type settlementID string

func (settlementID) weight() int { return 1 }

type settlement struct {
	keyID
	charged, chargedAt, cost float64
	id                       string
	renew                    bool
	terms                    *Terms
	// decidedAt is in Unix milliseconds, and is set if the decision was degraded.
	decidedAt int64
	// keep has it sent until it is answered. That is safe only with an id.
	keep bool
	// done, if set, is told whether it was made or kept, and a renewed permit's new time.
	done func(ok bool, chargedAt float64)
}

// Settle replaces what a decision was charged with its true cost. A decision settles once: Settle gives false if it or a
// copy was settled before, or if no node confirmed a refund, in which case it is safe to try again.
//
// The context bounds only the wait for that answer. The work is done, so it is charged even if its visitor has left.
func (c *Client) Settle(ctx context.Context, d Decision, cost int64) (bool, error) {
	switch {
	case len(d.Checks) > 0:
		return false, invalid("this decision has several checks; settle one of its Checks")
	case !d.Allowed || d.ID == 0:
		return false, invalid("nothing to settle: a refusal or a peek is not charged, and a permit is released")
	case !(d.ChargedAt >= 0 && d.ChargedAt < 1<<53):
		return false, invalid("the decision's ChargedAt cannot be %v", d.ChargedAt)
	}
	err := cmp.Or(checkCount("cost", cost), checkCount("the decision's cost", d.Cost), d.keyID().validate(), d.Terms.validate())
	if err != nil {
		return false, err
	}
	outcome := make(chan bool, 1)
	s := &settlement{
		keyID: d.keyID(), charged: float64(d.Cost), chargedAt: d.ChargedAt, cost: float64(cost), terms: d.Terms,
		id:        fmt.Sprintf("%.0f/%d", cmp.Or(d.ChargedAt, float64(d.DecidedAt)), d.ID),
		decidedAt: d.DecidedAt,
		keep:      cost >= d.Cost,
		done:      func(ok bool, _ float64) { outcome <- ok },
	}
	c.mu.Lock()
	if err = c.usable(d.Rule); err == nil {
		c.correct(s, d.Reason == ReasonShadow)
	}
	c.mu.Unlock()
	if err != nil {
		return false, err
	}
	return wait(ctx, outcome)
}

func (c *Client) correct(s *settlement, shadowed bool) {
	_, repeat := c.settlements.madeAlone.get(settlementID(s.id))
	if repeat || shadowed {
		// A shadow rule counts only what it would have admitted.
		s.done(!repeat, 0)
		return
	}
	now, a, extra := time.Now(), c.allowanceOf(s.keyID), s.cost-s.charged
	if !c.link.Down {
		c.writeBackNow(s.keyID)
		tell := s.done
		s.done = func(ok bool, _ float64) {
			if ok {
				a.used = max(0, a.used+extra)
			}
			tell(ok, 0)
		}
		c.settle(s)
		return
	}
	if extra < 0 {
		// With no node, a refund can only come off an admission that is yet to be written back.
		o := c.writeBacks.owed[s.keyID]
		if s.decidedAt == 0 || o == nil && a.limit.GetRenewMs() == 0 {
			s.done(false, 0)
			return
		}
		if a.mine = a.mine.remove(-extra); o != nil {
			o.admissions = o.admissions.remove(-extra)
		}
		// What is sent later only uses the id up.
		s.cost, s.keep = s.charged, true
	} else if extra > 0 {
		a.take(extra, now)
	}
	c.settlements.madeAlone.set(settlementID(s.id), struct{}{})
	c.settle(s)
}

func (c *Client) settle(s *settlement) {
	c.forgetRefusal(s.keyID)
	c.settlements.queue = append(c.settlements.queue, s)
	c.link.Wake()
}

// undo gives back what a call took that nobody waits for any more.
func (c *Client) undo(request *weirpb.AcquireRequest, response *weirpb.AcquireResponse) {
	if response.Probe != "" {
		c.reportProbe(&weirpb.Outcomes{Breaker: request.Breaker, Probe: response.Probe})
	}
	if !response.GetAllowed() || request.GetPeek() {
		return
	}
	checks := response.Checks
	if len(checks) == 0 {
		checks = []*weirpb.AcquireResponse{response}
	}
	for i, each := range checks {
		if each.Rule == "" || each.Reason != string(ReasonAllowed) {
			continue
		}
		s := &settlement{keyID: keyID{each.Rule, each.Key}, charged: each.Cost, chargedAt: each.ChargedAt, id: uuid(), keep: true}
		if each.Degraded {
			s.decidedAt = time.Now().UnixMilli()
		}
		if asked := request.GetChecks(); i < len(asked) {
			s.terms = termsOf(asked[i])
		}
		c.settle(s)
	}
}

func termsOf(k *weirpb.Check) *Terms {
	terms := &Terms{Plan: k.GetPlan(), Anchor: k.GetAnchor(), Tenant: k.GetTenant(), Priority: k.GetPriority()}
	if k.Limit != nil {
		terms.Limit = new(int64(*k.Limit))
	}
	return terms
}

func (c *Client) resendSettlements() {
	q := &c.settlements
	q.queue, q.kept = append(q.queue, q.kept...), nil
}

func (c *Client) sendSettlements() {
	q := &c.settlements
	for len(q.queue) > 0 && q.reports < maxReports {
		batch, report := slices.Clone(q.queue[:min(len(q.queue), maxEntries)]), &weirpb.ReportRequest{}
		q.queue = q.queue[len(batch):]
		for _, s := range batch {
			report.Settlements = append(report.Settlements, s.message())
		}
		q.reports++
		c.link.Report(report, func(response *weirpb.ReportResponse, err error) {
			q.reports--
			for i, s := range batch {
				c.settled(s, i, response, err)
			}
			if len(q.queue) > 0 {
				c.link.Wake()
			}
		})
	}
}

func (c *Client) settled(s *settlement, i int, response *weirpb.ReportResponse, err error) {
	ok, chargedAt := false, 0.0
	if i < len(response.GetUnsettled()) && i < len(response.ChargedAt) {
		ok, chargedAt = response.Unsettled[i] == "", response.ChargedAt[i]
		c.forgetRefusal(s.keyID)
	} else if s.keep && errors.Is(err, link.ErrUnanswered) && len(c.settlements.kept) < maxKept {
		ok, c.settlements.kept = true, append(c.settlements.kept, s)
		c.tickSoon()
	}
	if done := s.done; done != nil {
		s.done = nil
		done(ok, chargedAt)
	}
}

func (s *settlement) message() *weirpb.Settlement {
	message := &weirpb.Settlement{
		Rule: s.rule, Key: s.key, Charged: s.charged, ChargedAt: s.chargedAt, Cost: s.cost, Id: s.id, Renew: s.renew,
		Terms: s.terms.message(),
	}
	if s.decidedAt != 0 {
		message.AgeMs = new(max(0, float64(time.Now().UnixMilli()-s.decidedAt)))
	}
	if s.terms != nil {
		message.Tenant, message.Priority = optional(s.terms.Tenant), optional(s.terms.Priority)
	}
	return message
}
