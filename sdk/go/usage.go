package weir

import (
	"maps"
	"slices"
	"strings"
	"time"

	"weir.example/weir/internal/link"
	"weir.example/weir/weirpb"
)

// maxCountedKeys is for all rules together, until the next report. Further keys count only in their rule's totals.
const maxCountedKeys = 512

// usage counts the decisions that no node has seen, for the metrics.
type usage struct {
	rules map[string]*ruleUsage
	keys  map[keyID]*weirpb.KeyCount
}

type ruleUsage struct {
	*weirpb.Usage
	first, last time.Time
}

func (c *Client) usageOf(id keyID) (*weirpb.Usage, *weirpb.KeyCount) {
	u, now := &c.usage, time.Now()
	if u.rules == nil {
		u.rules, u.keys = map[string]*ruleUsage{}, map[keyID]*weirpb.KeyCount{}
		c.tickSoon()
	}
	rule := u.rules[id.rule]
	if rule == nil {
		rule = &ruleUsage{Usage: &weirpb.Usage{Rule: id.rule, Duplicates: &weirpb.Duplicates{}}, first: now}
		// Before the first contact, callers may name any number of rules.
		if c.rules != nil || len(u.rules) < maxEntries {
			u.rules[id.rule] = rule
		}
	}
	rule.last = now
	key := u.keys[id]
	if key == nil {
		key = &weirpb.KeyCount{Key: id.key}
		if len(u.keys) < maxCountedKeys && !strings.HasPrefix(id.key, standIn) {
			u.keys[id], rule.Keys = key, append(rule.Keys, key)
		}
	}
	return rule.Usage, key
}

// count takes a decision that was made here. A refusal counts only for the checks that refused.
func (c *Client) count(request *Decision) {
	counted := false
	for _, d := range request.each() {
		if d.Allowed != request.Allowed {
			continue
		}
		rule, key := c.usageOf(d.keyID())
		allowed, refused, shadowed, degraded := one(d.Allowed), one(!d.Allowed), one(d.Reason == ReasonShadow), one(d.Degraded)
		rule.Allowed, rule.Refused = rule.Allowed+allowed, rule.Refused+refused
		rule.Shadowed, rule.Degraded = rule.Shadowed+shadowed, rule.Degraded+degraded
		key.Allowed, key.Refused, key.Shadowed = key.Allowed+allowed, key.Refused+refused, key.Shadowed+shadowed
		if again := rule.Duplicates; counted {
			again.Allowed, again.Refused = again.Allowed+allowed, again.Refused+refused
			again.Shadowed, again.Degraded = again.Shadowed+shadowed, again.Degraded+degraded
		}
		counted = true
	}
}

func one(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func (c *Client) countLeased(h *heldLease) {
	if h.paid == 0 {
		return
	}
	rule, key := c.usageOf(h.id)
	rule.Allowed += h.paid
	rule.Leased += h.paid
	rule.Degraded += h.degraded
	key.Allowed += h.paid
	h.paid, h.degraded = 0, 0
}

func (c *Client) sendUsage() {
	if !c.link.Connected() {
		return
	}
	for batch := range slices.Chunk(slices.Collect(maps.Values(c.usage.rules)), maxEntries) {
		report := &weirpb.ReportRequest{}
		for _, rule := range batch {
			if time.Since(rule.first) > time.Second {
				rule.AgeMs, rule.SpanMs = new(link.Ms(time.Since(rule.last))), new(link.Ms(rule.last.Sub(rule.first)))
			}
			report.Usage = append(report.Usage, rule.Usage)
		}
		c.link.Report(report, ignore)
	}
	c.usage = usage{}
}
