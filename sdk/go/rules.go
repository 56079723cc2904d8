package weir

import "weir.example/weir/weirpb"

// rules is one summary from a node, by name.
type rules struct {
	limits   map[string]*weirpb.LimitSummary
	breakers map[string]*weirpb.BreakerSummary
	policies []*policy
	headers  []string
	// senderHeaders are those that hold a user or an API key.
	senderHeaders map[string]bool
}

func newRules(summary *weirpb.Summary) *rules {
	r := &rules{
		limits:   make(map[string]*weirpb.LimitSummary, len(summary.Limits)),
		breakers: make(map[string]*weirpb.BreakerSummary, len(summary.Breakers)),
		headers:  summary.Headers,

		senderHeaders: map[string]bool{},
	}
	for _, limit := range summary.Limits {
		r.limits[limit.Rule] = limit
	}
	for _, breaker := range summary.Breakers {
		r.breakers[breaker.Name] = breaker
	}
	for _, each := range summary.Policies {
		r.policies = append(r.policies, newPolicy(each))
		r.noteSenderHeaders(each.Sender)
		for _, limit := range each.Limits {
			r.noteSenderHeaders(limit.Key)
		}
	}
	return r
}

func (r *rules) noteSenderHeaders(inputs []string) {
	for i, name := range inputs {
		if isSenderHeader(inputs, i) {
			r.senderHeaders[name] = true
		}
	}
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
