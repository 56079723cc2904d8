package lease

import (
	"time"

	"weir.example/weir/weirpb"
)

const maxReturnedLots = 16

// Lot is what is left of one grant.
type Lot struct {
	tokens    float64
	expiresAt time.Time
	// ChargedAt is what a settlement of its tokens must quote.
	ChargedAt float64
	// Degraded tokens came from a node's memory, not from the store.
	Degraded bool
}

// stock has the tokens in hand, oldest first, and what has become of the others since the last renewal.
type stock struct {
	// window ties each token to the charge that it came from.
	window bool
	lots   []Lot
	held   float64

	consumed, returned float64
	returnedLots       []*weirpb.ReturnedLot
}

func (s *stock) add(lot Lot) {
	if lot.tokens == 0 {
		return
	}
	// Lots leave in order, so an older one may not outlast this one.
	for i := range s.lots {
		if s.lots[i].expiresAt.After(lot.expiresAt) {
			s.lots[i].expiresAt = lot.expiresAt
		}
	}
	s.lots = append(s.lots, lot)
	s.held += lot.tokens
}

// take spends cost tokens if that leaves at least reserve.
func (s *stock) take(cost, reserve float64, now time.Time) (Lot, bool) {
	s.expire(now)
	if usable := s.held - reserve; usable < cost || usable <= 0 || s.window && !s.turnToLotOf(cost) {
		return Lot{}, false
	}
	var from Lot
	for left := cost; ; {
		degraded := from.Degraded
		from = s.lots[0]
		from.Degraded = from.Degraded || degraded
		if left -= s.remove(left); left <= 0 {
			break
		}
	}
	s.consumed += cost
	return from, true
}

// turnToLotOf hands back the lots before the first that can pay a whole call, since a refund names one charge.
func (s *stock) turnToLotOf(cost float64) bool {
	before := 0.0
	for i := range s.lots {
		if s.lots[i].tokens >= cost {
			s.handBack(before)
			return true
		}
		before += s.lots[i].tokens
	}
	return false
}

// remove takes up to so many tokens from the oldest lot, and says how many it had.
func (s *stock) remove(tokens float64) float64 {
	tokens = min(tokens, s.lots[0].tokens)
	s.held -= tokens
	if s.lots[0].tokens -= tokens; s.lots[0].tokens <= 0 {
		s.lots = s.lots[1:]
	}
	return tokens
}

func (s *stock) expire(by time.Time) {
	for len(s.lots) > 0 && !s.lots[0].expiresAt.After(by) {
		s.handBack(s.lots[0].tokens)
	}
}

// handBack gives up the oldest tokens, for the next renewal to return.
func (s *stock) handBack(tokens float64) {
	for tokens > 0 && len(s.lots) > 0 {
		lot := s.lots[0]
		part := s.remove(tokens)
		tokens -= part
		switch {
		case lot.Degraded:
			// The store never issued these, so it must not get them back.
		case !s.window:
			s.returned += part
		case len(s.returnedLots) < maxReturnedLots:
			s.returnedLots = append(s.returnedLots, &weirpb.ReturnedLot{Tokens: part, ChargedAt: lot.ChargedAt})
		}
	}
}

// report fills in its part of a renewal. The counts then start afresh.
func (s *stock) report(renewal *weirpb.Renewal) {
	renewal.Held, renewal.Consumed, renewal.Returned, renewal.ReturnedLots = s.held, s.consumed, s.returned, s.returnedLots
	s.consumed, s.returned, s.returnedLots = 0, 0, nil
}
