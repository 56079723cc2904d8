package weir

import (
	"context"
	"errors"
	"time"

	"weir.example/weir/internal/link"
	"weir.example/weir/weirpb"
)

type outcome int

const (
	outcomeNone outcome = iota
	outcomeSucceeded
	outcomeFailed
)

// attempt is one protected call, from its admission to its outcome.
type attempt struct {
	client *Client
	id     breakerID
	rule   *weirpb.BreakerSummary

	refused bool
	// decision is that of the breaker's limit.
	decision *Decision
	permits  []*holding
	// probe is a node's permit. A probe made with no node has none.
	probe      string
	probeAlone bool
	counted    bool
}

// enter passes the breaker and its limits, or says why not.
func (a *attempt) enter(ctx context.Context, o *options) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c := a.client
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	if a.rule, err = c.breakerRule(a.id); err != nil {
		return err
	}
	if c.rules == nil && c.onFailure == Deny {
		return a.refuse(ErrUnavailable.Code, denyRetry)
	}
	maxWait := link.Duration(a.rule.MaxWaitMs)
	if o.given&optMaxWait != 0 {
		maxWait = o.maxWait
	}
	r := request{checks: a.checks(o)}
	if len(r.checks) > 0 {
		r.waitUntil = endOfWait(ctx, maxWait)
	}
	if err := r.validate(); err != nil {
		return err
	}

	now := time.Now()
	view := c.viewOf(a.id, a.rule, c.link.Down, now)
	if own, _ := c.breakers.own.get(a.id); own != nil && view.calm && !c.link.Down {
		// What it came to in the last outage must not hold in the next.
		own.state = ""
	}
	if view.refusal(now) == 0 && !view.calm && !c.link.Down && !c.pausedOnlyHere(r.checks) {
		if err := a.askNode(ctx, r); !errors.Is(err, link.ErrUnanswered) {
			return err
		}
		now, r.unanswered = time.Now(), true
		view = c.viewOf(a.id, a.rule, true, now)
	}
	if err := a.passAlone(view, now); err != nil || len(r.checks) == 0 {
		return err
	}
	d, err := a.charge(ctx, &r, maxWait)
	if err == nil {
		err = a.take(&d)
	}
	if err != nil {
		a.count(outcomeNone, false)
	}
	return err
}

// charge lets go of the lock meanwhile.
func (a *attempt) charge(ctx context.Context, r *request, maxWait time.Duration) (Decision, error) {
	c := a.client
	c.mu.Unlock()
	defer c.mu.Lock()
	if r.plain() && !r.unanswered {
		return c.acquire(ctx, r.checks[0], maxWait)
	}
	return c.decide(ctx, r)
}

func (a *attempt) askNode(ctx context.Context, r request) error {
	c := a.client
	r.breaker = a.id.message()
	c.hurryOutcomes()
	d, probe, err := c.askNode(ctx, &r)
	if err != nil {
		return err
	}
	own, now := c.ownBreaker(a.id), time.Now()
	if code := string(d.Reason); code == ErrBreakerOpen.Code || code == ErrRampingUp.Code {
		own.troubledUntil = now.Add(troubleLasts)
		// The node may be refusing this client alone, which no push tells of.
		if code == ErrBreakerOpen.Code && d.RetryAfter != Never && c.viewOf(a.id, a.rule, false, now).state == StateClosed {
			own.state, own.alone, own.trips, own.openUntil = StateOpen, false, 1, now.Add(d.RetryAfter)
		}
		return a.refuse(code, d.RetryAfter)
	}
	if a.probe = probe; probe == "" && d.Allowed {
		own.state = ""
	}
	return a.take(&d)
}

// passAlone applies the state with no node's help. Past the open time, it lets one call through at a time.
func (a *attempt) passAlone(view breakerView, now time.Time) error {
	c := a.client
	wait := view.refusal(now)
	if wait == 0 && (view.state == StateOpen || view.state == StateHalfOpen) {
		if own := c.ownBreaker(a.id); now.Before(own.probeUntil) {
			wait = probeRetry
		} else {
			own.probeUntil, a.probeAlone = now.Add(max(probeLasts, link.Duration(a.rule.TimeoutMs))), true
		}
	}
	if wait == 0 {
		return nil
	}
	c.unreported(a.id).Refused++
	c.ownBreaker(a.id).troubledUntil = now.Add(troubleLasts)
	return a.refuse(ErrBreakerOpen.Code, wait)
}

// take keeps what the limits have given.
func (a *attempt) take(d *Decision) error {
	if !d.Allowed {
		return a.refusalOf(d)
	}
	if a.rule.Limit != "" {
		a.decision = &d.each()[0]
	}
	a.permits = a.client.holdAll(d)
	return nil
}

// end counts the first outcome that it is given. The permits go back only when the call is over.
func (a *attempt) end(result outcome, took time.Duration, over bool) {
	c := a.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if over {
		c.releaseAll(a.permits)
	}
	a.count(result, a.rule.SlowCallMs > 0 && link.Ms(took) >= a.rule.SlowCallMs)
}

func (a *attempt) count(result outcome, slow bool) {
	if a.counted {
		return
	}
	a.counted = true
	c, now, failed := a.client, time.Now(), result == outcomeFailed
	if a.probeAlone {
		c.ownBreaker(a.id).probeUntil = time.Time{}
	}
	if a.probe != "" {
		report := newOutcomes(a.id)
		if report.Probe = a.probe; result != outcomeNone {
			report.add(failed, slow, now)
		}
		c.reportProbe(report.message())
	}
	if result == outcomeNone || c.rules == nil && c.onFailure == Allow {
		return
	}
	if a.probe == "" {
		c.unreported(a.id).add(failed, slow, now)
	}
	a.judge(failed, slow, now)
}

// judge keeps this client's own breaker, which opens and closes only while no node answers.
func (a *attempt) judge(failed, slow bool, now time.Time) {
	c := a.client
	own, _ := c.breakers.own.get(a.id)
	if own == nil && !failed && !slow && a.probe == "" {
		return
	}
	own = c.ownBreaker(a.id)
	if failed || slow {
		own.troubledUntil = now.Add(troubleLasts)
		c.hurryOutcomes()
	}
	if own.streak++; !failed {
		own.streak = 0
	}
	view := c.viewOf(a.id, a.rule, true, now)
	switch probed := a.probeAlone || a.probe != "" && c.link.Down; {
	case probed && (failed || slow):
		own.open(a.rule, view.trips+1, now)
	case probed:
		own.state, own.trips, own.openUntil = StateClosed, 0, time.Time{}
	case c.link.Down && view.state == StateClosed && failed && own.streak >= a.rule.Failures:
		own.open(a.rule, 1, now)
	}
}
