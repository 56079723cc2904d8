package link

import (
	"context"
	"errors"
	"time"

	"weir.example/weir/weirpb"
)

const (
	// linger is how long an answer that is overdue is still read, so that what it charged can be given back.
	linger = 10 * time.Second
	// heartbeat is how often a node that holds calls is asked whether it is alive.
	heartbeat = 250 * time.Millisecond
	// maxUnwritten messages show that the node has stopped reading.
	maxUnwritten = 4096
)

// request is a report, or a batch of calls. Its times are on the stall clock, but for leftAt.
type request struct {
	report *weirpb.ReportRequest
	done   func(*weirpb.ReportResponse, error)
	batch  *weirpb.Calls
	// calls are those of batch, in order.
	calls []*Call
	full  bool

	due, sentAt time.Duration
	leftAt      time.Time
	// grace allows for another stall like the one that made it late.
	grace time.Duration
	// received is the stream's count of messages when it left. If that has not grown by its end, the node is silent.
	received int
	expired  bool
}

func (r *request) expire() {
	r.expired = true
	if r.report != nil {
		r.done(nil, ErrUnanswered)
	}
	for _, call := range r.calls {
		call.finish(nil)
	}
}

// stream is one Sync stream to one node.
type stream struct {
	link     *Link
	address  string
	stop     context.CancelFunc
	outbox   chan *weirpb.SyncRequest
	openedAt time.Time
	clock    nodeClock

	requests map[uint32]*request
	// batches counts the requests that have calls and are not expired.
	batches int
	// fullWeight fills a batch.
	fullWeight int
	// held has the calls that wait at the node, and those cancelled lately.
	held      map[uint32]*Call
	cancelled []uint32
	received  int

	named, beating, left, ended bool
}

func open(l *Link, address string) *stream {
	ctx, stop := context.WithCancel(context.Background())
	s := &stream{
		link: l, address: address, stop: stop, openedAt: time.Now(), fullWeight: minWeight,
		outbox:   make(chan *weirpb.SyncRequest, maxUnwritten),
		requests: map[uint32]*request{},
		held:     map[uint32]*Call{},
	}
	go func() {
		err := s.read(ctx)
		l.Lock.Lock()
		defer l.Lock.Unlock()
		s.end(err)
	}()
	return s
}

func (s *stream) read(ctx context.Context) error {
	conn, err := s.link.Dial(ctx, s.address)
	if err != nil {
		return err
	}
	go func() {
		for message := range s.outbox {
			// Recv tells why it failed.
			if conn.Send(message) != nil {
				return
			}
		}
	}()
	for {
		message, err := conn.Recv()
		if err != nil {
			return err
		}
		s.link.Lock.Lock()
		if !s.ended {
			s.receive(message)
			s.link.Notify()
		}
		s.link.Lock.Unlock()
	}
}

func (s *stream) send(r *request) {
	l := s.link
	r.sentAt, r.leftAt, r.received = l.clock.now(), time.Now(), s.received
	message := &weirpb.SyncRequest{Id: l.newID(), Report: r.report, Calls: r.batch}
	if len(r.calls) > 0 {
		message.NotAfter = s.clock.at(r.leftAt.Add(r.due - r.sentAt + r.grace))
	}
	if !s.named {
		s.named, message.Client = true, &l.Client
	}
	s.requests[message.Id] = r
	l.watch()
	select {
	case s.outbox <- message:
	default:
		l.After(0, func() { s.end(errors.New("the node has stopped reading")) })
	}
}

func (s *stream) receive(message *weirpb.SyncResponse) {
	l := s.link
	if s.received++; s.received == 1 {
		s.clock.follow(message.Time, s.openedAt)
		l.adopt(s, message)
	}
	if r := s.requests[message.Id]; r != nil {
		s.clock.follow(message.Time, r.leftAt)
		delete(s.requests, message.Id)
		s.answered(r, message)
	} else if message.Id == 0 {
		if s == l.current {
			l.Push(message)
			if message.Move {
				l.find()
			}
		}
		for _, answer := range message.Answers.GetAnswers() {
			s.answerHeld(answer)
		}
	}
	if s.left && len(s.requests)+len(s.held) == 0 {
		s.end(errors.New("the stream was left"))
	}
}

// giveUp fails a request, and keeps it for a while in case its answer still comes.
func (s *stream) giveUp(id uint32, r *request) {
	if len(r.calls) > 0 {
		s.batches--
		s.link.Wake()
	}
	r.expire()
	s.link.After(linger, func() { delete(s.requests, id) })
}

func (s *stream) expireAll() {
	for id, r := range s.requests {
		if !r.expired {
			s.giveUp(id, r)
		}
	}
}

// leave moves the held calls to the next stream. This one is read until its answers are in.
func (s *stream) leave() {
	s.left = true
	for id, call := range s.held {
		if call.id == id {
			s.hold(id, call)
		}
	}
	delay := linger
	if len(s.requests)+len(s.held) == 0 {
		delay = 0
	}
	s.link.After(delay, func() { s.end(errors.New("the stream was left")) })
}

func (s *stream) end(cause error) {
	if s.ended {
		return
	}
	s.ended = true
	s.stop()
	close(s.outbox)
	s.link.ended(s, cause)
	for _, r := range s.requests {
		if !r.expired {
			r.expire()
		}
	}
	for id, call := range s.held {
		if call.id == id {
			s.link.Ask(call)
		}
	}
}
