package weir

import (
	"cmp"
	"maps"
	"math"
	"time"

	"weir.example/weir/internal/link"
	"weir.example/weir/weirpb"
)

// State is a breaker's state.
type State string

// The states of a breaker.
const (
	StateClosed       State = "closed"
	StateOpen         State = "open"
	StateHalfOpen     State = "half-open"
	StateForcedOpen   State = "forced-open"
	StateForcedClosed State = "forced-closed"
)

const (
	// troubleLasts is how long after a failed, slow or refused call the node is asked about each one.
	troubleLasts = 10 * time.Second
	// probeLasts is how long a probe made alone keeps others back, if its breaker has no longer timeout.
	probeLasts = 10 * time.Second
	// probeRetry is the retry time while another call probes.
	probeRetry = 100 * time.Millisecond
)

// defaultBreaker is for onFailure: local before the first contact.
var defaultBreaker = &weirpb.BreakerSummary{OpenMs: 30_000, MaxOpenMs: 30_000, Failures: 20}

type breakerID struct{ name, key string }

func (id breakerID) weight() int { return 1 + len(id.key)>>7 }

func (id breakerID) message() *weirpb.BreakerId { return &weirpb.BreakerId{Name: id.name, Key: id.key} }

type breakers struct {
	// pushed are the fleet's states. Nodes bound how many there are.
	pushed  map[breakerID]breakerState
	sweptAt time.Time
	// own has the breakers on which this client's calls have had trouble.
	own        table[breakerID, *ownBreaker]
	unreported map[breakerID]*outcomes
	// urgent has them sent with the next flush.
	urgent bool
}

type breakerState struct {
	state State
	// since is on a node's clock, and began on this one.
	since, trips float64
	began        time.Time
}

// ownBreaker is what this client's own calls have shown.
type ownBreaker struct {
	troubledUntil time.Time
	// streak counts the failures since the last success.
	streak float64
	// state, if set, takes the place of the fleet's while no node answers. It is open or closed.
	state     State
	trips     float64
	openUntil time.Time
	// alone says that it opened in an outage. No node knows, so it stays open for its time even if one is back.
	alone      bool
	probeUntil time.Time
}

func openTime(rule *weirpb.BreakerSummary, trips float64) time.Duration {
	return link.Duration(min(rule.MaxOpenMs, rule.OpenMs*math.Exp2(min(64, max(0, trips-1)))))
}

// BreakerState gives the state that this client follows for a key, which is empty if the calls give none.
func (c *Client) BreakerState(name, key string) (State, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	id, now := breakerID{name, key}, time.Now()
	rule, err := c.breakerRule(id)
	if err != nil {
		return "", err
	}
	view := c.viewOf(id, rule, c.link.Down, now)
	if view.state == StateOpen && !now.Before(view.openUntil) {
		return StateHalfOpen, nil
	}
	return view.state, nil
}

func (c *Client) breakerRule(id breakerID) (*weirpb.BreakerSummary, error) {
	if err := cmp.Or(checkText("breaker", id.name), checkText("key", id.key)); err != nil {
		return nil, err
	}
	switch {
	case c.closed:
		return nil, ErrClosed
	case c.rules == nil:
		return defaultBreaker, nil
	case c.rules.breakers[id.name] == nil:
		return nil, unknown("breaker", id.name)
	}
	return c.rules.breakers[id.name], nil
}

// breakerView is the state that holds for a call, from the fleet's and this client's own.
type breakerView struct {
	state     State
	trips     float64
	openUntil time.Time
	// calm says that the node need not be asked.
	calm bool
}

func (c *Client) viewOf(id breakerID, rule *weirpb.BreakerSummary, alone bool, now time.Time) breakerView {
	pushed := c.breakers.pushed[breakerID{name: id.name}]
	if !pushed.forced() {
		pushed = c.breakers.pushed[id]
	}
	own, _ := c.breakers.own.get(id)
	if own != nil && own.state != "" && !pushed.forced() && (alone || own.alone && now.Before(own.openUntil)) {
		return breakerView{state: own.state, trips: own.trips, openUntil: own.openUntil}
	}
	view := breakerView{state: cmp.Or(pushed.state, StateClosed), trips: pushed.trips}
	switch view.state {
	case StateOpen:
		view.openUntil = pushed.began.Add(openTime(rule, pushed.trips))
	case StateClosed, StateForcedClosed:
		view.calm = !pushed.ramping(rule, now) && (own == nil || !now.Before(own.troubledUntil))
	}
	return view
}

func (s breakerState) forced() bool {
	return s.state == StateForcedOpen || s.state == StateForcedClosed
}

func (s breakerState) ramping(rule *weirpb.BreakerSummary, now time.Time) bool {
	return s.state == StateClosed && now.Sub(s.began) < link.Duration(rule.GetRampUpMs())
}

// refusal is how long the state refuses every call, or 0.
func (v breakerView) refusal(now time.Time) time.Duration {
	if v.state == StateForcedOpen {
		return Never
	}
	return ceilMs(max(0, v.openUntil.Sub(now)))
}

func (c *Client) ownBreaker(id breakerID) *ownBreaker {
	own, _ := c.breakers.own.get(id)
	if own == nil {
		own = &ownBreaker{}
		c.breakers.own.set(id, own)
	}
	return own
}

func (own *ownBreaker) open(rule *weirpb.BreakerSummary, trips float64, now time.Time) {
	own.state, own.alone, own.trips, own.openUntil = StateOpen, true, trips, now.Add(openTime(rule, trips))
}

func (c *Client) followBreakers(push *weirpb.SyncResponse, now time.Time) {
	b := &c.breakers
	before := b.pushed
	if push.Complete {
		b.pushed = map[breakerID]breakerState{}
	}
	for _, each := range push.Breakers {
		id := breakerID{each.Breaker.GetName(), each.Breaker.GetKey()}
		if known, ok := before[id]; ok && each.Since <= known.since {
			b.pushed[id] = known
			continue
		}
		b.pushed[id] = breakerState{State(each.State), each.Since, each.Trips, now.Add(-link.Duration(each.AgeMs))}
		if own, _ := b.own.get(id); own != nil {
			*own = ownBreaker{troubledUntil: own.troubledUntil}
		}
	}
	if now.Sub(b.sweptAt) > troubleLasts {
		b.sweptAt = now
		// A closed state is kept for a while, so that a slower node's older one is known for that.
		maps.DeleteFunc(b.pushed, func(id breakerID, s breakerState) bool {
			rule := c.rules.breakers[id.name]
			return rule == nil || s.state == StateClosed && now.Sub(s.began) > time.Minute && !s.ramping(rule, now)
		})
	}
}
