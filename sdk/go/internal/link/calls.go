package link

import (
	"time"

	"weir.example/weir/weirpb"
)

const (
	// maxBatches is how many batches may be unanswered. The calls that come meanwhile share the next.
	maxBatches = 4
	// The bounds of the weight that fills a batch. It starts small, since a node reads all that it is sent before it
	// answers any. The most keeps a message well under the node's size limit.
	minWeight = 32
	maxWeight = 256
)

// Call is one acquire or gate on its way to a node.
type Call struct {
	Acquire *weirpb.AcquireRequest
	Gate    *weirpb.GateRequest
	// Weight is 1 for each check, and 1 for each KiB of text.
	Weight int
	// WaitUntil is the end of its wait for tokens, if it may wait.
	WaitUntil time.Time
	// Done is called once, unless the call is cancelled. With nil, no node answered.
	Done func(*weirpb.Answer)
	// SentAt is when it last left.
	SentAt time.Time

	queuedAt time.Duration
	// id is what it was last sent as. An answer under any other id is late.
	id     uint32
	heldOn *stream
	over   bool
}

func (c *Call) finish(answer *weirpb.Answer) {
	if !c.over {
		c.over, c.id, c.heldOn = true, 0, nil
		c.Done(answer)
	}
}

// message gives the call what is left of its wait.
func (c *Call) message() *weirpb.Call {
	acquire := c.Acquire
	if !c.WaitUntil.IsZero() {
		wait := max(0, Ms(time.Until(c.WaitUntil)))
		acquire = &weirpb.AcquireRequest{Checks: acquire.Checks, Breaker: acquire.Breaker, MaxWaitMs: &wait}
	}
	return &weirpb.Call{Id: c.id, Acquire: acquire, Gate: c.Gate}
}

// Ask queues a call.
func (l *Link) Ask(call *Call) {
	if l.Down {
		call.finish(nil)
		return
	}
	call.id, call.heldOn, call.queuedAt = 0, nil, l.clock.now()
	l.queue = append(l.queue, call)
	l.watch()
	if l.current != nil && l.current.batches < maxBatches {
		l.Wake()
	}
}

// Cancel gives a call up. It is false if the call already has its outcome.
func (l *Link) Cancel(call *Call) bool {
	if call.over {
		return false
	}
	if call.heldOn != nil {
		call.heldOn.cancel(call.id)
	}
	call.over, call.id, call.heldOn = true, 0, nil
	return true
}

func (l *Link) dueOf(call *Call) time.Duration {
	return max(call.queuedAt, l.progressAt) + l.timeout
}

func (l *Link) dequeue() *Call {
	call := l.queue[0]
	l.queue[0] = nil
	l.queue = l.queue[1:]
	return call
}

func (l *Link) sendCalls() {
	for s := range l.streams {
		s.sendCancelled()
	}
	for s := l.current; s != nil && s.batches < maxBatches && len(l.queue) > 0; {
		size := min(len(l.queue), s.fullWeight)
		r := &request{due: l.dueOf(l.queue[0]), calls: make([]*Call, 0, size)}
		r.batch = &weirpb.Calls{Calls: make([]*weirpb.Call, 0, size)}
		now, weight := time.Now(), 0
		for len(l.queue) > 0 && weight < s.fullWeight {
			if call := l.dequeue(); !call.over {
				call.id, call.SentAt = l.newID(), now
				weight += call.Weight
				r.calls = append(r.calls, call)
				r.batch.Calls = append(r.batch.Calls, call.message())
			}
		}
		if r.full = weight >= s.fullWeight; len(r.calls) > 0 {
			s.batches++
			s.send(r)
		}
	}
}

// deliver hands an answer to its call, or to Late if nobody waits for it.
func (l *Link) deliver(call *Call, answer *weirpb.Answer) {
	if call.id == answer.Id {
		call.finish(answer)
	} else if answer.Decision != nil {
		l.Late(call.Acquire, answer.Decision)
	}
}
