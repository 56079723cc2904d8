package weir

import (
	"cmp"
	"context"
	"errors"
	"time"

	"weir.example/weir/internal/link"
	"weir.example/weir/weirpb"
)

// recheck is how often a call that waits in an outage looks whether a node is back.
const recheck = 250 * time.Millisecond

// Check is one of several limits that are charged together.
type Check struct {
	Rule, Key string
	// Options may be Cost, Plan, Limit, Anchor, Tenant and Priority.
	Options []Option
}

type check struct {
	keyID
	cost  float64
	terms *Terms
}

// request is one call, of any number of checks.
type request struct {
	checks []check
	peek   bool
	// waitUntil is zero if it may not wait.
	waitUntil time.Time
	breaker   *weirpb.BreakerId
	// unanswered says that the cluster has had its chance.
	unanswered bool
}

// plain says whether the client may decide it while a node answers.
func (r *request) plain() bool {
	return len(r.checks) == 1 && r.checks[0].terms == nil && !r.peek && r.breaker == nil
}

// Acquire asks whether a call may go ahead, and if so charges it. A refusal or an outage is no error: an error is a
// mistake of the caller's, or that of the context. Either way, nothing is charged.
func (c *Client) Acquire(ctx context.Context, rule, key string, opts ...Option) (Decision, error) {
	var o options
	if err := o.apply(opts, forAcquire); err != nil {
		return Decision{}, err
	}
	return c.acquire(ctx, o.check(rule, key), o.maxWait)
}

// AcquireAll charges up to 64 checks together, or none. Each takes the options that it leaves out from opts.
func (c *Client) AcquireAll(ctx context.Context, checks []Check, opts ...Option) (Decision, error) {
	return c.decideAll(ctx, checks, opts, forAcquire, false)
}

// Peek tells what Acquire would answer, and charges nothing.
func (c *Client) Peek(ctx context.Context, rule, key string, opts ...Option) (Decision, error) {
	return c.PeekAll(ctx, []Check{{Rule: rule, Key: key}}, opts...)
}

// PeekAll tells what AcquireAll would answer, and charges nothing.
func (c *Client) PeekAll(ctx context.Context, checks []Check, opts ...Option) (Decision, error) {
	return c.decideAll(ctx, checks, opts, forCheck, true)
}

func (c *Client) decideAll(ctx context.Context, given []Check, opts []Option, allowed optionKind, peek bool) (Decision, error) {
	if len(given) == 0 || len(given) > maxChecks {
		return Decision{}, invalid("a request has from 1 to %d checks, not %d", maxChecks, len(given))
	}
	var shared options
	if err := shared.apply(opts, allowed); err != nil {
		return Decision{}, err
	}
	r := request{checks: make([]check, len(given)), peek: peek, waitUntil: endOfWait(ctx, shared.maxWait)}
	for i, each := range given {
		o := shared
		if err := o.apply(each.Options, forCheck); err != nil {
			return Decision{}, err
		}
		r.checks[i] = o.check(each.Rule, each.Key)
	}
	if r.plain() {
		return c.acquire(ctx, r.checks[0], shared.maxWait)
	}
	return c.decide(ctx, &r)
}

func (c *Client) acquire(ctx context.Context, k check, maxWait time.Duration) (d Decision, err error) {
	if err := ctx.Err(); err != nil {
		return d, err
	}
	result := leaseMissed
	if k.terms == nil {
		if result = c.fromLease(ctx, k, maxWait > 0, &d); result == leaseDecided {
			return d, nil
		}
	}
	return c.decide(ctx, &request{checks: []check{k}, waitUntil: endOfWait(ctx, maxWait), unanswered: result == leaseUnanswered})
}

func endOfWait(ctx context.Context, maxWait time.Duration) time.Time {
	if maxWait == 0 {
		return time.Time{}
	}
	end := time.Now().Add(maxWait)
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(end) {
		return deadline
	}
	return end
}

func (r *request) validate() error {
	for _, k := range r.checks {
		if err := cmp.Or(k.validate(), k.terms.validate()); err != nil {
			return err
		}
	}
	return nil
}

// decide is the way of every call that no lease has paid for.
func (c *Client) decide(ctx context.Context, r *request) (Decision, error) {
	if err := cmp.Or(r.validate(), ctx.Err()); err != nil {
		return Decision{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, k := range r.checks {
		if err := c.usable(k.rule); err != nil {
			return Decision{}, err
		}
	}
	if r.plain() && r.waitUntil.IsZero() && !c.link.Down {
		if d, ok := c.recall(r.checks[0]); ok {
			c.count(&d)
			return d, nil
		}
	}
	for ; ; r.unanswered = false {
		if !r.unanswered && !c.link.Down && !c.pausedOnlyHere(r.checks) {
			d, _, err := c.askNode(ctx, r)
			if !errors.Is(err, link.ErrUnanswered) {
				return d, err
			}
		}
		d := c.decideAlone(r.checks, r.peek)
		if d.Allowed || r.waitUntil.IsZero() || d.RetryAfter > time.Until(r.waitUntil) {
			if !r.peek {
				c.count(&d)
			}
			return d, nil
		}
		if err := c.sleep(ctx, min(recheck, d.RetryAfter)); err != nil {
			return Decision{}, err
		}
	}
}

// sleep lets go of the lock meanwhile.
func (c *Client) sleep(ctx context.Context, delay time.Duration) error {
	c.mu.Unlock()
	defer c.mu.Lock()
	select {
	case <-time.After(delay):
		return nil
	case <-c.closing:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// askNode gives a node's decision, with any permit to probe the request's breaker.
func (c *Client) askNode(ctx context.Context, r *request) (d Decision, probe string, err error) {
	message := &weirpb.AcquireRequest{Checks: make([]*weirpb.Check, len(r.checks)), Peek: r.peek, Breaker: r.breaker}
	call := &link.Call{Acquire: message, WaitUntil: r.waitUntil}
	if r.breaker != nil {
		call.Weight = 1 + len(r.breaker.Key)>>10
	}
	for i, k := range r.checks {
		message.Checks[i] = k.message()
		call.Weight += k.size()
		c.writeBackNow(k.keyID)
	}
	rules := c.rules
	err = c.ask(ctx, call, func(answer *weirpb.Answer) {
		d, probe = c.learn(answer.Decision, r.checks, r.peek), answer.Decision.Probe
		// It may have been decided under the rules before a push.
		if r.plain() && rules == c.rules {
			c.learnPlain(&d, call)
		}
	})
	return d, probe, err
}

// ask sends a call, and lets go of the lock until its outcome. learn gets the answer in its order among the pushes.
// The error is link.ErrUnanswered if the client must decide alone.
func (c *Client) ask(ctx context.Context, call *link.Call, learn func(*weirpb.Answer)) error {
	outcome := make(chan error, 1)
	call.Done = func(answer *weirpb.Answer) {
		switch {
		case answer == nil && c.closed && !call.WaitUntil.IsZero():
			outcome <- ErrClosed
		case answer == nil:
			outcome <- link.ErrUnanswered
		case answer.Fault != nil:
			outcome <- cmp.Or(callersFault(answer.Fault.Code, answer.Fault.Message), link.ErrUnanswered)
		default:
			learn(answer)
			outcome <- nil
		}
	}
	c.link.Ask(call)
	c.asking++
	defer func() {
		if c.asking--; c.closed {
			c.link.Notify()
		}
	}()
	var closing <-chan struct{}
	if !call.WaitUntil.IsZero() {
		closing = c.closing
	}
	c.mu.Unlock()
	var err error
	select {
	case err = <-outcome:
		c.mu.Lock()
		return err
	case <-closing:
		err = ErrClosed
	case <-ctx.Done():
		err = ctx.Err()
	}
	c.mu.Lock()
	if c.link.Cancel(call) {
		return err
	}
	return <-outcome
}

func (k check) message() *weirpb.Check {
	message := &weirpb.Check{Rule: k.rule, Key: k.key}
	if k.cost != 1 {
		message.Cost = new(k.cost)
	}
	if terms := k.terms.message(); terms != nil {
		message.Plan, message.Limit, message.Anchor = terms.Plan, terms.Limit, terms.Anchor
	}
	if k.terms != nil {
		message.Tenant, message.Priority = optional(k.terms.Tenant), optional(k.terms.Priority)
	}
	return message
}

// size is the check's part of a link.Call's Weight.
func (k check) size() int {
	text := len(k.key)
	if k.terms != nil {
		text += len(k.terms.Plan) + len(k.terms.Tenant) + len(k.terms.Priority)
	}
	return 1 + text>>10
}
