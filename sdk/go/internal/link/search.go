package link

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"weir.example/weir/weirpb"
)

const (
	// stagger is the wait before the next address is tried beside one that has not answered.
	stagger      = 100 * time.Millisecond
	attemptLimit = 2 * time.Second
	firstRetry   = 50 * time.Millisecond
	longestRetry = time.Second
)

// search is one pass over the addresses. The first node to speak wins.
type search struct {
	startedAt time.Time
	untried   int
	attempts  map[*stream]struct{}
	// denial is set if a node refused the token.
	denial error
}

// Denial is why a node has turned the search under way down, if one has.
func (l *Link) Denial() error {
	if l.search == nil {
		return nil
	}
	return l.search.denial
}

func (l *Link) find() {
	if l.search != nil || l.closed {
		return
	}
	if l.retry != nil {
		l.retry.Stop()
	}
	l.search = &search{startedAt: time.Now(), untried: len(l.Addresses), attempts: map[*stream]struct{}{}}
	l.attempt(l.search)
}

func (l *Link) attempt(search *search) {
	if search.untried == 0 {
		return
	}
	search.untried--
	l.next = (l.next + 1) % len(l.Addresses)
	s := open(l, l.Addresses[l.next])
	search.attempts[s] = struct{}{}
	untried := search.untried
	l.After(stagger, func() {
		if l.search == search && search.untried == untried {
			l.attempt(search)
		}
	})
	l.After(attemptLimit, func() {
		if s.received == 0 {
			s.end(errors.New("no answer"))
		}
	})
}

// adopt makes a stream that has spoken the current one.
func (l *Link) adopt(s *stream, first *weirpb.SyncResponse) {
	if first.Summary == nil {
		s.end(errors.New("the node is too old for this client"))
		return
	}
	previous := l.current
	l.current, l.Down, l.failures = s, false, 0
	l.next = slices.Index(l.Addresses, s.address)
	l.streams[s] = struct{}{}
	l.endSearch()
	if previous != nil {
		previous.leave()
	}
	for _, r := range l.unsent {
		s.send(r)
	}
	l.unsent = nil
	l.Wake()
}

func (l *Link) ended(s *stream, cause error) {
	delete(l.streams, s)
	err := fmt.Errorf("%s: %w", s.address, cause)
	if s == l.current {
		l.LastError, l.current = err, nil
		l.find()
		return
	}
	search := l.search
	if search == nil {
		return
	}
	if _, ok := search.attempts[s]; !ok {
		return
	}
	l.LastError = err
	if code := status.Code(cause); code == codes.Unauthenticated || code == codes.PermissionDenied {
		search.denial = fmt.Errorf("%s: %s", s.address, status.Convert(cause).Message())
	}
	delete(search.attempts, s)
	l.attempt(search)
	if len(search.attempts) == 0 {
		l.foundNothing(search)
	}
}

func (l *Link) foundNothing(search *search) {
	l.endSearch()
	if l.current != nil {
		return
	}
	l.goDown()
	ceiling := min(longestRetry, firstRetry<<min(l.failures, 10))
	l.failures++
	// Counted from the search's start, or one that hung would be followed by a wait too.
	delay := time.Duration(float64(ceiling)*(1+l.random())/2) - time.Since(search.startedAt)
	l.retry = l.After(delay, l.find)
	if search.denial != nil {
		l.Denied(search.denial)
	}
}

func (l *Link) endSearch() {
	search := l.search
	if search == nil {
		return
	}
	l.search = nil
	for s := range search.attempts {
		if s != l.current {
			s.end(errors.New("another node answered first"))
		}
	}
}
