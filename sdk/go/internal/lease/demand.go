package lease

import (
	"math"
	"time"
)

const (
	// A key with fewer calls than this in a second gives its lease up.
	quietCalls = 5
	// A caller that waits for each answer asks only as fast as it is served. So when the stock runs dry, its demand counts
	// this many times over, up to a small part of the key's rate.
	dryGrowth = 8
	dryMost   = 1.0 / 16
	// The only holder of a calm key takes tokens from nobody, and may have to wait a long round for more.
	dryGrowthAlone = 64
)

// demand is what a holder's callers ask of one key.
type demand struct {
	// rate is in tokens a second, and cost is that of a mean call.
	rate, cost float64
	// Since the last measurement.
	asked, calls float64
	measuredAt   time.Time

	grownRate  float64
	grownUntil time.Time

	recentCalls  float64
	quietCheckAt time.Time
}

// measure keeps an average that forgets within about a round, however far apart the renewals are.
func (d *demand) measure(now time.Time) {
	rounds := max(1e-6, float64(now.Sub(d.measuredAt))/float64(round))
	kept := math.Exp(-rounds)
	d.rate = d.rate*kept + d.asked/(rounds*round.Seconds())*(1-kept)
	if d.calls > 0 {
		d.cost = max(1, d.asked/d.calls)
	}
	d.recentCalls += d.calls
	d.asked, d.calls, d.measuredAt = 0, 0, now
}

func (d *demand) grow(keyRate float64, alone bool, now time.Time) {
	growth := float64(dryGrowth)
	if alone {
		growth = dryGrowthAlone
	}
	d.grownRate, d.grownUntil = min(growth*d.rate, dryMost*keyRate), now.Add(time.Second)
	d.holdGrowth(now)
}

// holdGrowth keeps the rate from falling soon after it has grown.
func (d *demand) holdGrowth(now time.Time) {
	if now.Before(d.grownUntil) {
		d.rate = max(d.rate, d.grownRate)
	}
}

// quiet tells, once a second, whether the key has had too few calls to keep its lease.
func (d *demand) quiet(now time.Time) bool {
	if now.Before(d.quietCheckAt) {
		return false
	}
	quiet := d.recentCalls < quietCalls
	d.recentCalls, d.quietCheckAt = 0, now.Add(time.Second)
	return quiet
}

// stock is what the key's owner grants for this demand: a round and the next, and a margin for random arrivals.
func (d *demand) stock(length time.Duration) float64 {
	expected := d.rate * length.Seconds()
	next := d.rate * min(length, calmRound/2).Seconds()
	return math.Ceil(expected + next + 4*math.Sqrt(expected*d.cost) + d.cost)
}
