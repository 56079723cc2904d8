// Package link keeps one Sync stream open to some node, and carries calls and reports over it.
//
// A Link shares its owner's lock. Its methods are called with that lock held, and so are all its callbacks.
package link

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"

	"weir.example/weir/weirpb"
)

// ErrUnanswered means that no node answered in time. The request may have been carried out all the same.
var ErrUnanswered = errors.New("no node answered")

// Conn is one open stream. Send and Recv each have one caller, and may block.
type Conn interface {
	Send(*weirpb.SyncRequest) error
	Recv() (*weirpb.SyncResponse, error)
}

// Dialer opens a stream, which lasts until the context ends.
type Dialer func(ctx context.Context, address string) (Conn, error)

type dialerKey struct{}

// WithTestDialer makes a link that is started with this context use dial in place of gRPC, and 0.5 for each random number.
func WithTestDialer(ctx context.Context, dial Dialer) context.Context {
	return context.WithValue(ctx, dialerKey{}, dial)
}

// Config is what a link needs from its owner.
type Config struct {
	Addresses []string
	Dial      Dialer
	// Client names this process in reports.
	Client   string
	Deadline time.Duration
	Lock     sync.Locker

	// Push gets each push of the current stream.
	Push func(*weirpb.SyncResponse)
	// Flush is the owner's chance to send reports, ahead of the calls that are waiting.
	Flush func()
	// Late gets the answer to a call that was given up.
	Late func(*weirpb.AcquireRequest, *weirpb.AcquireResponse)
	// Denied says that no node serves this client, and that one has refused its token.
	Denied func(error)
}

// Link is the client's connection to the cluster.
type Link struct {
	Config
	// Down means that calls are to be decided without a node, at once.
	Down bool
	// LastError is why the last stream or attempt ended.
	LastError error

	timeout time.Duration
	random  func() float64
	clock   stallClock
	wake    chan struct{}
	changed chan struct{}
	closed  bool

	current *stream
	// streams are the current one and those that have been left but are still read.
	streams map[*stream]struct{}
	search  *search
	// next is the index of the address that was last tried.
	next     int
	failures int
	retry    *time.Timer

	queue []*Call
	// progressAt is when calls were last answered in time. A queued call's deadline starts no sooner.
	progressAt time.Duration
	// unsent are reports that wait for the next stream.
	unsent   []*request
	lastID   uint32
	sequence float64
}

// Start begins to look for a node.
func Start(ctx context.Context, config Config) *Link {
	l := &Link{
		Config: config,
		Down:   true,
		// Timers run late, and a degraded decision must still arrive in time.
		timeout: config.Deadline / 10 * 9,
		random:  rand.Float64,
		wake:    make(chan struct{}, 1),
		streams: map[*stream]struct{}{},
	}
	if dial, ok := ctx.Value(dialerKey{}).(Dialer); ok {
		l.Dial, l.random = dial, func() float64 { return 0.5 }
	}
	l.clock.start = time.Now()
	l.next = int(l.random() * float64(len(l.Addresses)))
	l.find()
	go l.run()
	return l
}

// Connected says whether a request would leave now.
func (l *Link) Connected() bool { return l.current != nil }

// Closed says whether Close has been called.
func (l *Link) Closed() bool { return l.closed }

// Now is time.Now for half the cost, since it reads only the monotonic clock.
func (l *Link) Now() time.Time { return l.clock.start.Add(time.Since(l.clock.start)) }

// Changed gives a channel that is closed at the next message from a node, or at Notify.
func (l *Link) Changed() <-chan struct{} {
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return l.changed
}

// Notify wakes whoever waits on Changed.
func (l *Link) Notify() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// Wake has Flush called soon.
func (l *Link) Wake() {
	if l.closed {
		return
	}
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// After calls f with the lock held, unless the link has been closed by then.
func (l *Link) After(delay time.Duration, f func()) *time.Timer {
	return time.AfterFunc(delay, func() {
		l.Lock.Lock()
		defer l.Lock.Unlock()
		if !l.closed {
			f()
		}
	})
}

// Report sends a report, and calls done once. Its error is ErrUnanswered or a *Fault.
func (l *Link) Report(report *weirpb.ReportRequest, done func(*weirpb.ReportResponse, error)) {
	if l.Down {
		done(nil, ErrUnanswered)
		return
	}
	l.sequence++
	report.Client, report.Sequence = l.Client, l.sequence
	r := &request{report: report, done: done, due: l.clock.now() + l.timeout}
	if l.current == nil {
		l.unsent = append(l.unsent, r)
	} else {
		l.current.send(r)
	}
	l.watch()
}

// Idle says whether every call and report has its outcome.
func (l *Link) Idle() bool {
	for s := range l.streams {
		for _, r := range s.requests {
			if !r.expired {
				return false
			}
		}
	}
	return len(l.queue)+len(l.unsent) == 0
}

// Close ends every stream. What is unanswered fails.
func (l *Link) Close() {
	l.closed = true
	close(l.wake)
	l.endSearch()
	l.goDown()
	for s := range l.streams {
		s.end(errors.New("the client is closed"))
	}
}

// Fault is a node's refusal of a request.
type Fault struct{ Code, Message string }

func (f *Fault) Error() string { return fmt.Sprintf("%s: %s", f.Code, f.Message) }

// run sends what has gathered. Being a goroutine of its own is what lets calls gather.
func (l *Link) run() {
	for range l.wake {
		// Callers that are ready to run go first, and so share the batch.
		runtime.Gosched()
		l.Lock.Lock()
		if !l.closed {
			l.Flush()
			l.sendCalls()
		}
		l.Lock.Unlock()
	}
}

func (l *Link) newID() uint32 {
	l.lastID = l.lastID%(1<<30) + 1
	return l.lastID
}

// goDown fails whatever waits for a stream.
func (l *Link) goDown() {
	l.Down = true
	if s := l.current; s != nil {
		l.current = nil
		s.leave()
		s.expireAll()
	}
	queue, unsent := l.queue, l.unsent
	l.queue, l.unsent = nil, nil
	for _, call := range queue {
		call.finish(nil)
	}
	for _, r := range unsent {
		r.expire()
	}
}

// Ms converts to the protocol's unit of time.
func Ms(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// Duration converts from the protocol's unit of time. It stops at a century, well short of an overflow.
func Duration(ms float64) time.Duration {
	return time.Duration(min(ms, 3.2e12) * float64(time.Millisecond))
}
