// Package weir is the Go client of Weir, a rate limiter and circuit breaker for a fleet.
//
// Call [Connect] once, then [Client.Acquire] before each piece of work and [Protect] around each call to a dependency.
// The packages weirhttp and weirgrpc apply the gateway policies to a server.
//
// A node decides each call, but for those on a busy key, which are paid from a lease. An outage is never an error:
// the client then decides alone, and charges what it admitted when a node is back.
package weir

import (
	"context"
	"hash/maphash"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"weir.example/weir/internal/link"
	"weir.example/weir/weirpb"
)

const (
	// reportEvery is how long what is not urgent gathers before it is sent.
	reportEvery = 100 * time.Millisecond
	// maxReports of one kind may be unanswered. The rest of a backlog waits here, where no deadline runs.
	maxReports = 4
	// maxEntries is for one report, which then stays under a node's size limit with the longest keys.
	maxEntries = 256
	warnEvery  = 30 * time.Second
)

// Client is a connection to a cluster. One serves a whole process, and is safe for concurrent use.
type Client struct {
	onFailure OnFailure
	log       *slog.Logger
	// contact tells Connect how the first contact went.
	contact chan error
	// closing is closed as Close begins.
	closing   chan struct{}
	closeOnce sync.Once
	seed      maphash.Seed

	// mu guards all that follows, and the link. No code of the user's runs while it is held.
	mu     sync.Mutex
	link   *link.Link
	closed bool
	// asking counts the calls that wait for a node.
	asking   int
	lastID   uint32
	ticking  bool
	warnedAt time.Time

	// rules is nil until the first contact.
	rules *rules
	fleet float64
	keys  table[keyID, *keyState]
	// senders has what nodes have said of a policy's callers.
	senders    table[senderID, string]
	senderKeys table[senderID, []string]

	stops       stops
	leases      leases
	permits     permits
	settlements settlements
	writeBacks  writeBacks
	usage       usage
	breakers    breakers
}

func newClient(ctx context.Context, s settings, config link.Config) *Client {
	c := &Client{
		onFailure: s.onFailure, log: s.log, contact: make(chan error, 1), closing: make(chan struct{}),
		seed: maphash.MakeSeed(), lastID: rand.Uint32(), fleet: 1,

		stops:      stops{own: map[keyID]*ownPause{}},
		leases:     leases{held: map[keyID]*heldLease{}},
		permits:    permits{held: map[*holding]struct{}{}, counts: map[keyID]permitCount{}},
		writeBacks: writeBacks{owed: map[keyID]*owed{}},
		breakers:   breakers{pushed: map[breakerID]breakerState{}, unreported: map[breakerID]*outcomes{}},
	}
	config.Lock, config.Push, config.Flush, config.Late, config.Denied = &c.mu, c.follow, c.flush, c.undo, c.denied
	c.mu.Lock()
	defer c.mu.Unlock()
	c.link = link.Start(ctx, config)
	return c
}

// Close lets the calls under way finish, and ends those that wait in line with ErrClosed. It then hands back leased
// tokens and permits, and sends what the nodes have yet to hear. It does not wait for a node that is down.
func (c *Client) Close() error {
	c.closeOnce.Do(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.closed = true
		close(c.closing)
		c.endLeases()
		c.await(func() bool { return c.asking == 0 })
		for h := range c.permits.held {
			c.release(h)
		}
		c.await(func() bool {
			c.tick()
			return c.link.Idle()
		})
		c.link.Close()
		// Whoever still waits for a report is told that it failed.
		c.flush()
	})
	return nil
}

// await lets go of the lock until done holds, or the cluster has had ample time.
func (c *Client) await(done func() bool) {
	for end := time.Now().Add(max(5*time.Second, 2*c.link.Deadline)); !done() && time.Now().Before(end); {
		changed := c.link.Changed()
		c.mu.Unlock()
		select {
		case <-changed:
		case <-time.After(10 * time.Millisecond):
		}
		c.mu.Lock()
	}
}

// follow takes a node's push.
func (c *Client) follow(push *weirpb.SyncResponse) {
	now := time.Now()
	if push.Summary != nil {
		c.rules = newRules(push.Summary)
		c.endLeases()
		c.tickSoon()
		c.tell(nil)
	}
	if push.Fleet != nil {
		c.fleet = max(1, float64(push.Fleet.Size))
	}
	if key := push.ResetKey; key != nil {
		c.forget(keyID{key.Rule, key.Key})
	}
	c.followStops(push, now)
	c.followBreakers(push, now)
}

func (c *Client) tell(err error) {
	select {
	case c.contact <- err:
	default:
	}
}

func (c *Client) denied(cause error) {
	err := errorf(ErrUnauthenticated, "%v", cause)
	// The first time before any contact, Connect is usually still there to return it.
	if c.warnedAt.IsZero() && c.rules == nil {
		c.tell(err)
		c.warnedAt = time.Now().Add(time.Second - warnEvery)
	} else if time.Since(c.warnedAt) >= warnEvery {
		c.warnedAt = time.Now()
		go c.log.Error("weir: the nodes refuse this client's token, so it decides alone", "error", err)
	}
}

// flush sends what must reach the node before the calls that are waiting.
func (c *Client) flush() {
	c.sendWriteBacks()
	c.sendSettlements()
	c.sendRenewals()
	if c.breakers.urgent {
		c.sendOutcomes()
	}
}

// tickSoon is called by whatever has something to send that can wait.
func (c *Client) tickSoon() {
	if !c.ticking {
		c.ticking = true
		c.link.After(reportEvery, func() {
			c.ticking = false
			c.tick()
		})
	}
}

func (c *Client) tick() {
	if c.link.Connected() {
		c.resendSettlements()
		c.resendPauses()
	}
	c.flush()
	c.sendOutcomes()
	c.sendUsage()
}

// wait gives a node's answer, or the context's error.
func wait[T any](ctx context.Context, answer <-chan T) (T, error) {
	select {
	case value := <-answer:
		return value, nil
	case <-ctx.Done():
		return *new(T), ctx.Err()
	}
}

func ignore(*weirpb.ReportResponse, error) {}
