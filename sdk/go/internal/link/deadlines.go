package link

import (
	"fmt"
	"runtime"
	"time"
)

// slack is how late a timer may run before the process counts as stalled.
const slack = 5 * time.Millisecond

// stallClock stops while this process is stalled or starved, since that time is not the node's fault.
// It finds out by a timer that runs late.
type stallClock struct {
	start   time.Time
	stalled time.Duration
	// expected is when the timer should run, since start. It is 0 while none is set.
	expected time.Duration
}

func (c *stallClock) now() time.Duration {
	elapsed := time.Since(c.start)
	if c.expected > 0 && elapsed > c.expected+slack {
		c.stalled += elapsed - c.expected
		c.expected = elapsed
	}
	return elapsed - c.stalled
}

// watch makes sure that the deadlines are looked at.
func (l *Link) watch() {
	if l.clock.expected == 0 {
		l.reviewIn(l.timeout)
	}
}

// reviewIn takes short steps, so that little of a stall can go unseen.
func (l *Link) reviewIn(delay time.Duration) {
	delay = max(time.Microsecond, min(delay, l.timeout/9))
	l.clock.expected = time.Since(l.clock.start) + delay
	time.AfterFunc(delay, func() {
		// A timer's goroutine jumps the scheduler's queue. The one that reads the answers does not.
		runtime.Gosched()
		l.Lock.Lock()
		defer l.Lock.Unlock()
		l.review()
	})
}

// review gives up what has run out of time.
func (l *Link) review() {
	now := l.clock.now()
	next := time.Duration(-1)
	overdue := func(due time.Duration) bool {
		if due > now && (next < 0 || due < next) {
			next = due
		}
		return due <= now
	}
	lost := false
	for s := range l.streams {
		for id, r := range s.requests {
			if r.expired || !overdue(r.due) {
				continue
			}
			// A request that left with little time to spare says nothing about the node.
			if s == l.current && s.received == r.received && now-r.sentAt >= l.timeout/2 {
				l.LastError, lost = fmt.Errorf("%s did not answer in time", s.address), true
			}
			s.giveUp(id, r)
		}
	}
	for len(l.queue) > 0 && overdue(l.dueOf(l.queue[0])) {
		lost = lost || l.current == nil
		l.dequeue().finish(nil)
	}
	lost = lost || len(l.unsent) > 0 && overdue(l.unsent[0].due)
	if lost {
		l.goDown()
		l.find()
	}
	l.clock.expected = 0
	if next >= 0 {
		l.reviewIn(next - now)
	} else if !l.Idle() {
		l.watch()
	}
}

// nodeClock tells the time on a node's clock, so that a request can carry its deadline. It errs late, never early.
type nodeClock struct {
	offset float64
	readAt time.Time
}

// drift is more than the part of the passing time by which two steady clocks come to differ.
const drift = 0.001

// follow takes a time that the node read no sooner than askedAt.
func (c *nodeClock) follow(nodeTime float64, askedAt time.Time) {
	if nodeTime > 0 && (c.readAt.IsZero() || nodeTime <= c.at(askedAt)) {
		c.offset, c.readAt = nodeTime, askedAt
	}
}

// at gives 0 while the node's time is unknown.
func (c *nodeClock) at(ours time.Time) float64 {
	if c.readAt.IsZero() {
		return 0
	}
	since := ours.Sub(c.readAt)
	return c.offset + Ms(since) + Ms(since.Abs())*drift
}
