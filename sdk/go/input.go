package weir

import (
	"cmp"
	"time"
	"unicode/utf16"
	"unicode/utf8"
)

// The node's limits on input. They are checked here too, so that they also hold in an outage.
const (
	maxText   = 1024
	maxChecks = 64
	maxCount  = 1_000_000_000_000
	maxWait   = 24 * time.Hour
)

func checkText(name, text string) error {
	if !utf8.ValidString(text) {
		return invalid("%s is not valid UTF-8: %.80q", name, text)
	}
	if len(text) <= maxText {
		return nil
	}
	// As a node counts them.
	length := 0
	for _, r := range text {
		length += utf16.RuneLen(r)
	}
	if length > maxText {
		return invalid("%s has %d characters; the most is %d", name, length, maxText)
	}
	return nil
}

func checkCount(name string, count int64) error {
	if count < 0 || count > maxCount {
		return invalid("%s must be from 0 to %d, not %d", name, int64(maxCount), count)
	}
	return nil
}

func checkWait(name string, wait time.Duration) error {
	if wait < 0 || wait > maxWait {
		return invalid("%s must be from 0 to 24h, not %v", name, wait)
	}
	return nil
}

func (id keyID) validate() error { return cmp.Or(checkText("rule", id.rule), checkText("key", id.key)) }

func (t *Terms) validate() error {
	if t == nil {
		return nil
	}
	if t.Anchor != "" {
		if _, err := time.Parse(time.DateOnly, t.Anchor); err != nil {
			return invalid(`anchor must be a date such as "2026-03-31", not %.80q`, t.Anchor)
		}
	}
	if t.Limit != nil {
		if err := checkCount("limit", *t.Limit); err != nil {
			return err
		}
	}
	return cmp.Or(checkText("plan", t.Plan), checkText("tenant", t.Tenant), checkText("priority", t.Priority))
}
