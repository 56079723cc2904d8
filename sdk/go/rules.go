package weir

import "weir.example/weir/weirpb"

// rules is one summary from a node, by name.
type rules struct {
	limits   map[string]*weirpb.LimitSummary
	breakers map[string]*weirpb.BreakerSummary
	policies []*policy
	headers  []string
	// listHeaders are read as lists, and name no sender.
	listHeaders map[string]bool
}

func newRules(summary *weirpb.Summary) *rules {
	r := &rules{
		limits:   make(map[string]*weirpb.LimitSummary, len(summary.Limits)),
		breakers: make(map[string]*weirpb.BreakerSummary, len(summary.Breakers)),
		headers:  summary.Headers,

		listHeaders: listHeadersOf(summary.Policies),
	}
	for _, limit := range summary.Limits {
		r.limits[limit.Rule] = limit
	}
	for _, breaker := range summary.Breakers {
		r.breakers[breaker.Name] = breaker
	}
	for _, each := range summary.Policies {
		r.policies = append(r.policies, newPolicy(each))
	}
	return r
}

func listHeadersOf(policies []*weirpb.PolicySummary) map[string]bool {
	lists := map[string]bool{"x-forwarded-for": true}
	var senders []string
	note := func(when []*weirpb.Condition, sender []string) {
		for _, each := range when {
			lists[each.Input] = true
		}
		senders = append(senders, sender...)
	}
	for _, p := range policies {
		note(p.When, p.Sender)
		for _, limit := range p.Limits {
			note(limit.When, limit.Key)
		}
	}
	for _, name := range senders {
		delete(lists, name)
	}
	return lists
}

// limit is nil for an unknown rule, and before the first contact.
func (r *rules) limit(name string) *weirpb.LimitSummary {
	if r == nil {
		return nil
	}
	return r.limits[name]
}

// usable says why a call on this rule cannot be made, if it cannot.
func (c *Client) usable(rule string) error {
	if c.closed {
		return ErrClosed
	}
	if c.rules != nil && c.rules.limits[rule] == nil {
		return unknown("rule", rule)
	}
	return nil
}
