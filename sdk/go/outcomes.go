package weir

import (
	"time"

	"weir.example/weir/internal/link"
	"weir.example/weir/weirpb"
)

// outcomes is how the calls through one breaker have ended since its last report.
type outcomes struct {
	*weirpb.Outcomes
	succeededAt time.Time
}

func newOutcomes(id breakerID) *outcomes {
	return &outcomes{Outcomes: &weirpb.Outcomes{Breaker: id.message()}}
}

func (o *outcomes) add(failed, slow bool, now time.Time) {
	o.Slow += one(slow)
	if failed {
		o.Failures++
		o.Streak = new(o.GetStreak() + 1)
		return
	}
	o.Successes++
	if o.succeededAt = now; o.Streak == nil || *o.Streak > 0 {
		o.Streak = new(0.0)
	}
}

func (o *outcomes) message() *weirpb.Outcomes {
	if o.Successes > 0 {
		o.SuccessAgeMs = link.Ms(time.Since(o.succeededAt))
	}
	return o.Outcomes
}

// unreported gives the counts to add to. Those of an outage are dropped: later, they would say nothing of the dependency.
func (c *Client) unreported(id breakerID) *outcomes {
	o := c.breakers.unreported[id]
	if o == nil {
		if len(c.breakers.unreported) >= maxEntries {
			c.sendOutcomes()
		}
		o = newOutcomes(id)
		c.breakers.unreported[id] = o
		c.tickSoon()
	}
	return o
}

func (c *Client) sendOutcomes() {
	c.breakers.urgent = false
	if len(c.breakers.unreported) == 0 {
		return
	}
	report := &weirpb.ReportRequest{}
	for _, o := range c.breakers.unreported {
		report.Outcomes = append(report.Outcomes, o.message())
	}
	clear(c.breakers.unreported)
	c.link.Report(report, ignore)
}

func (c *Client) reportProbe(outcome *weirpb.Outcomes) {
	c.link.Report(&weirpb.ReportRequest{Outcomes: []*weirpb.Outcomes{outcome}}, ignore)
}

// hurryOutcomes has them sent ahead of the next calls.
func (c *Client) hurryOutcomes() {
	c.breakers.urgent = true
	c.link.Wake()
}
