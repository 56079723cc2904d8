package weir

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"weir.example/weir/internal/link"
	"weir.example/weir/weirpb"
)

const maxOwnPauses = 10_000

// stops are the keys that are refused whatever they have left. Nodes bound how many they push.
type stops struct {
	// When each ends.
	bans, pauses map[keyID]time.Time
	// own are this process's pauses that no node has confirmed.
	own     map[keyID]*ownPause
	sweptAt time.Time
}

type ownPause struct {
	end time.Time
	// sent is false if it waits for a node to return.
	sent bool
	// declined says that a node has answered and not confirmed it, so it may hold only here.
	declined bool
}

type stop struct {
	reason Reason
	// left is 0 or less if the key is not stopped.
	left time.Duration
}

type confirmation struct {
	confirmed bool
	err       error
}

// Pause refuses a key for the whole fleet, for up to 24 hours. It holds in this client at once. It gives false if
// the cluster did not confirm it in time; if no node answered, the rest of the pause is sent when one does.
func (c *Client) Pause(ctx context.Context, rule, key string, length time.Duration) (bool, error) {
	if err := checkWait("a pause", length); err != nil {
		return false, err
	}
	return c.confirm(ctx, keyID{rule, key}, func(id keyID, tell func(confirmation)) {
		c.sweepStops(time.Now())
		pause, earlier := &ownPause{end: time.Now().Add(length)}, c.stops.own[id]
		if earlier == nil && len(c.stops.own) >= maxOwnPauses {
			tell(confirmation{err: errorf(ErrOverloaded, "%d pauses are already waiting for a node", maxOwnPauses)})
			return
		}
		if earlier != nil && earlier.end.After(pause.end) {
			pause.end = earlier.end
		}
		c.stops.own[id] = pause
		c.forgetRefusal(id)
		c.endLease(id)
		c.sendPause(id, pause, tell)
	})
}

// Reset gives a key its full allowance back and ends its lockout or pause, for the whole fleet. It gives false if
// the cluster did not confirm it in time, and is safe to call again.
func (c *Client) Reset(ctx context.Context, rule, key string) (bool, error) {
	return c.confirm(ctx, keyID{rule, key}, func(id keyID, tell func(confirmation)) {
		if c.rules.limit(rule).GetRenewMs() > 0 {
			tell(confirmation{err: invalid("%.80q is a concurrency rule, whose keys cannot be reset", rule)})
			return
		}
		delete(c.stops.own, id)
		// What this process has admitted must not be charged after the reset.
		if !c.link.Down {
			c.writeBacks.forgive(id)
		}
		report := &weirpb.ReportRequest{Resets: []*weirpb.KeyId{{Rule: rule, Key: key}}}
		c.link.Report(report, func(response *weirpb.ReportResponse, err error) {
			result := confirmationOf(response.GetReset_(), err)
			if result.confirmed {
				c.forget(id)
			}
			tell(result)
		})
	})
}

// confirm calls start with the lock held, and waits for what it tells.
func (c *Client) confirm(ctx context.Context, id keyID, start func(keyID, func(confirmation))) (bool, error) {
	if err := cmp.Or(id.validate(), ctx.Err()); err != nil {
		return false, err
	}
	outcome := make(chan confirmation, 1)
	c.mu.Lock()
	if err := c.usable(id.rule); err != nil {
		outcome <- confirmation{err: err}
	} else {
		start(id, func(result confirmation) { outcome <- result })
	}
	c.mu.Unlock()
	result, err := wait(ctx, outcome)
	return result.confirmed, cmp.Or(err, result.err)
}

func confirmationOf(answers []bool, err error) confirmation {
	if fault, ok := errors.AsType[*link.Fault](err); ok {
		return confirmation{err: callersFault(fault.Code, fault.Message)}
	}
	return confirmation{confirmed: len(answers) > 0 && answers[0]}
}

// sendPause gives each its own report, so that one on a rule which has gone spoils no other.
func (c *Client) sendPause(id keyID, pause *ownPause, tell func(confirmation)) {
	pause.sent = true
	message := &weirpb.Pause{Rule: id.rule, Key: id.key, Ms: new(link.Ms(ceilMs(max(0, time.Until(pause.end)))))}
	c.link.Report(&weirpb.ReportRequest{Pauses: []*weirpb.Pause{message}}, func(response *weirpb.ReportResponse, err error) {
		result := confirmationOf(response.GetPaused(), err)
		switch {
		case c.stops.own[id] != pause:
		case result.err != nil:
			delete(c.stops.own, id)
		case err != nil:
			pause.sent = false
			c.tickSoon()
		case result.confirmed:
			delete(c.stops.own, id)
			// The node's push may come after its answer.
			if c.stops.pauses[id].Before(pause.end) {
				c.stops.pauses[id] = pause.end
			}
		default:
			pause.declined = true
		}
		tell(result)
	})
}

func (c *Client) resendPauses() {
	sent := 0
	for id, pause := range c.stops.own {
		if pause.sent || !time.Now().Before(pause.end) {
			continue
		}
		if sent++; sent > maxEntries {
			c.tickSoon()
			return
		}
		c.sendPause(id, pause, func(confirmation) {})
	}
}

// pausedOnlyHere says whether a node might admit what this client has paused.
func (c *Client) pausedOnlyHere(checks []check) bool {
	for _, k := range checks {
		if pause := c.stops.own[k.keyID]; pause != nil && time.Now().Before(pause.end) {
			return true
		}
	}
	return false
}

func (c *Client) stopOn(id keyID, limit *weirpb.LimitSummary, now time.Time) stop {
	s := stop{ReasonPaused, max(0, c.stops.pauses[id].Sub(now))}
	if own := c.stops.own[id]; own != nil {
		s.left = max(s.left, own.end.Sub(now))
	}
	if left := c.stops.bans[id].Sub(now); limit.GetLockout() && left > s.left {
		return stop{ReasonOverLimit, left}
	}
	return s
}

func (c *Client) followStops(push *weirpb.SyncResponse, now time.Time) {
	c.stops.bans = c.followBans(c.stops.bans, push.Bans, push.Complete, now)
	c.stops.pauses = c.followBans(c.stops.pauses, push.Pauses, push.Complete, now)
	for _, pause := range push.Pauses {
		// A lift also ends the pause that only this client kept.
		if id := (keyID{pause.Rule, pause.Key}); pause.LeftMs == 0 && c.stops.own[id] != nil && c.stops.own[id].declined {
			delete(c.stops.own, id)
		}
	}
	c.sweepStops(now)
}

func (c *Client) followBans(ends map[keyID]time.Time, pushed []*weirpb.Ban, complete bool, now time.Time) map[keyID]time.Time {
	if complete || ends == nil {
		for id := range ends {
			c.forgetRefusal(id)
		}
		ends = map[keyID]time.Time{}
	}
	for _, ban := range pushed {
		id := keyID{ban.Rule, ban.Key}
		c.forgetRefusal(id)
		if ban.LeftMs <= 0 {
			delete(ends, id)
			continue
		}
		ends[id] = now.Add(link.Duration(ban.LeftMs))
		if ban.GetPaused() || c.rules.limit(id.rule).GetLockout() {
			c.endLease(id)
		}
	}
	return ends
}

func (c *Client) sweepStops(now time.Time) {
	if now.Sub(c.stops.sweptAt) < time.Second {
		return
	}
	c.stops.sweptAt = now
	over := func(_ keyID, end time.Time) bool { return !now.Before(end) }
	maps.DeleteFunc(c.stops.bans, over)
	maps.DeleteFunc(c.stops.pauses, over)
	maps.DeleteFunc(c.stops.own, func(id keyID, pause *ownPause) bool { return over(id, pause.end) })
}
