package link

import (
	"time"

	"weir.example/weir/weirpb"
)

func (s *stream) answerHeld(answer *weirpb.Answer) {
	if call := s.held[answer.Id]; call != nil {
		delete(s.held, answer.Id)
		s.link.deliver(call, answer)
	}
}

func (s *stream) answered(r *request, message *weirpb.SyncResponse) {
	l, fault := s.link, message.Fault
	if code := fault.GetCode(); code == "late" || code == "overloaded" {
		s.sendAgain(r, code)
		return
	}
	switch {
	case r.report == nil:
		s.answerBatch(r, message)
	case r.expired:
	case fault != nil:
		r.done(nil, &Fault{fault.Code, fault.Message})
	default:
		r.done(message.Report, nil)
	}
	if len(l.queue) > 0 {
		l.Wake()
	}
}

// sendAgain is for a request that charged nothing.
func (s *stream) sendAgain(r *request, code string) {
	if r.expired {
		return
	}
	l, delay := s.link, time.Duration(0)
	if code == "late" {
		r.grace = 2 * time.Since(r.leftAt)
	} else {
		delay = l.timeout / 16
	}
	// Meanwhile it waits under an id that the node has not seen, where its deadline is still watched.
	id := l.newID()
	s.requests[id] = r
	l.After(delay, func() {
		delete(s.requests, id)
		if !r.expired {
			received := r.received
			s.send(r)
			r.received = received
		}
	})
}

func (s *stream) answerBatch(r *request, message *weirpb.SyncResponse) {
	l := s.link
	if len(r.calls) == 0 {
		return
	}
	if !r.expired {
		s.batches--
		l.progressAt = l.clock.now()
		s.resize(r.full, l.progressAt-r.sentAt)
	}
	if r.full && !r.expired {
		// The others have waited behind this client's own burst.
		for _, other := range s.requests {
			other.due, other.received = l.progressAt+l.timeout, s.received
		}
	}
	for i, call := range r.calls {
		s.held[r.batch.Calls[i].Id] = call
	}
	for _, answer := range message.Answers.GetAnswers() {
		s.answerHeld(answer)
	}
	if message.Fault != nil {
		for _, sent := range r.batch.Calls {
			s.answerHeld(&weirpb.Answer{Id: sent.Id, Fault: message.Fault})
		}
	}
	for _, id := range message.Answers.GetHeld() {
		if call := s.held[id]; call != nil {
			s.hold(id, call)
		}
	}
}

// resize sends a node that is slow to answer less at a time, and any other more, if there is more to send.
func (s *stream) resize(full bool, roundTrip time.Duration) {
	if roundTrip > s.link.timeout/3 {
		s.fullWeight = max(minWeight, s.fullWeight/2)
	} else if full {
		s.fullWeight = min(maxWeight, s.fullWeight+minWeight/4)
	}
}

func (s *stream) hold(id uint32, call *Call) {
	if call.id == id && !s.left {
		call.heldOn = s
		s.beat()
		return
	}
	s.cancel(id)
	if call.id == id {
		s.link.Ask(call)
	}
}

func (s *stream) beat() {
	if s.beating {
		return
	}
	s.beating = true
	s.link.After(heartbeat, func() {
		if s.beating = false; len(s.held) > 0 && s == s.link.current {
			s.sendEmpty(nil)
			s.beat()
		}
	})
}

func (s *stream) sendEmpty(cancelled []uint32) {
	s.send(&request{batch: &weirpb.Calls{Cancelled: cancelled}, due: s.link.clock.now() + s.link.timeout})
}

func (s *stream) cancel(id uint32) {
	s.cancelled = append(s.cancelled, id)
	s.link.Wake()
}

func (s *stream) sendCancelled() {
	for len(s.cancelled) > 0 {
		ids := s.cancelled[:min(len(s.cancelled), 1024)]
		s.cancelled = s.cancelled[len(ids):]
		s.sendEmpty(ids)
		s.link.After(linger, func() {
			for _, id := range ids {
				delete(s.held, id)
			}
		})
	}
}
