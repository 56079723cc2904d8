package weir

import (
	"slices"
	"time"
)

// maxAdmissions is how many entries a key's admissions are kept in.
const maxAdmissions = 16

// admission is tokens that were admitted from first to last. They count as if all were admitted at last.
type admission struct {
	tokens      float64
	first, last time.Time
}

// admissions are one key's, the oldest first.
type admissions []admission

// add makes room by joining the two neighbours that span the least time.
func (a admissions) add(tokens float64, now time.Time) admissions {
	if n := len(a); n > 0 && a[n-1].last.Equal(now) {
		a[n-1].tokens += tokens
		return a
	}
	if a = append(a, admission{tokens, now, now}); len(a) <= maxAdmissions {
		return a
	}
	best := 0
	for i := range len(a) - 1 {
		if a[i+1].last.Sub(a[i].first) < a[best+1].last.Sub(a[best].first) {
			best = i
		}
	}
	a[best+1].tokens += a[best].tokens
	a[best+1].first = a[best].first
	return slices.Delete(a, best, best+1)
}

// remove takes tokens off the latest entries.
func (a admissions) remove(tokens float64) admissions {
	for n := len(a); n > 0 && tokens > 0; n-- {
		part := min(tokens, a[n-1].tokens)
		tokens -= part
		if a[n-1].tokens -= part; a[n-1].tokens == 0 {
			a = a[:n-1]
		}
	}
	return a
}

// after gives those that are later than start.
func (a admissions) after(start time.Time) admissions {
	for len(a) > 0 && !a[0].last.After(start) {
		a = a[1:]
	}
	return a
}

func (a admissions) total() (tokens float64) {
	for _, each := range a {
		tokens += each.tokens
	}
	return tokens
}
