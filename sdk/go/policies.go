package weir

import (
	"cmp"
	"hash/maphash"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"weir.example/weir/weirpb"
)

// policy is what a client can apply of one while no node answers.
type policy struct {
	*weirpb.PolicySummary
	when    conditions
	limits  []*policyLimit
	proxies []netip.Prefix
}

type policyLimit struct {
	*weirpb.PolicyLimit
	when    conditions
	proxies []netip.Prefix
}

type conditions []condition

type condition struct {
	input string
	// pattern is compiled when it is first needed, which is seldom before an outage.
	pattern func() (*regexp.Regexp, error)
}

func newPolicy(summary *weirpb.PolicySummary) *policy {
	p := &policy{PolicySummary: summary, when: newConditions(summary.When)}
	p.proxies = parseRanges(summary.TrustedProxies)
	for _, limit := range summary.Limits {
		p.limits = append(p.limits, &policyLimit{limit, newConditions(limit.When), p.proxies})
	}
	return p
}

func newConditions(list []*weirpb.Condition) (when conditions) {
	for _, each := range list {
		compile := func() (*regexp.Regexp, error) { return regexp.Compile("(?i)" + each.Pattern) }
		when = append(when, condition{each.Input, sync.OnceValues(compile)})
	}
	return when
}

// hold errs towards a match, as the patterns do.
func (when conditions) hold(inputs map[string]string) bool {
	for _, each := range when {
		value, given := inputs[each.input]
		if pattern, err := each.pattern(); !given || err == nil && !pattern.MatchString(value) {
			return false
		}
	}
	return true
}

func (r *rules) policiesNamed(names []string) ([]*policy, error) {
	if len(names) == 0 {
		return r.policies, nil
	}
	named := make([]*policy, len(names))
	for i, name := range names {
		at := slices.IndexFunc(r.policies, func(p *policy) bool { return p.Name == name })
		if at < 0 {
			return nil, unknown("policy", name)
		}
		named[i] = r.policies[at]
	}
	return named, nil
}

// matching gives the policies that hold for a request, each with only its limits that do.
func matching(policies []*policy, inputs map[string]string) (matched []policy) {
	for _, p := range policies {
		if p.when.hold(inputs) {
			limits := slices.DeleteFunc(slices.Clone(p.limits), func(l *policyLimit) bool { return !l.when.hold(inputs) })
			matched = append(matched, policy{PolicySummary: p.PolicySummary, limits: limits, proxies: p.proxies})
		}
	}
	return matched
}

// senderID stands for the values of some inputs, so that no API key or long header is kept.
type senderID struct {
	// One of the two is set.
	rule, policy string
	hash         uint64
}

func (senderID) weight() int { return 1 }

// What senders has for a policy.
const (
	listedAllowed = "allowed"
	listedDenied  = "denied"
)

// isSenderHeader says whether one of a key's inputs is the header for a user or an API key.
func isSenderHeader(names []string, i int) bool {
	return i > 0 && names[i][0] != ':' && (names[i-1] == ":user" || names[i-1] == ":api-key")
}

// hashOf also says whether the request has any of these inputs.
func (c *Client) hashOf(names []string, proxies []netip.Prefix, inputs map[string]string) (sum uint64, given bool) {
	var hash maphash.Hash
	hash.SetSeed(c.seed)
	for i, name := range names {
		value := inputs[name]
		if name == ":address" {
			value = callerBehind(proxies, value, inputs["x-forwarded-for"])
		}
		// A user or API key from the application hides the header that follows it, which a visitor could vary.
		if isSenderHeader(names, i) {
			if _, hidden := inputs[names[i-1]]; hidden {
				value = ""
			}
		}
		given = given || value != ""
		maphash.WriteComparable(&hash, [2]string{name, value})
	}
	return hash.Sum64(), given
}

// learnSender keeps a node's keys and lists for this request, for an outage.
func (c *Client) learnSender(policies []*policy, inputs map[string]string, gate *weirpb.GateAnswer, d *Decision) {
	var keys []keyID
	if d != nil {
		for _, each := range d.each() {
			keys = append(keys, each.keyID())
		}
	}
	if banned := gate.GetBanned(); banned != nil {
		keys = append(keys, keyID{banned.Rule, banned.Key})
	}
	for _, p := range policies {
		if len(p.Sender) > 0 {
			c.learnListing(p, inputs, gate)
		}
	}
	byRule := map[string][]string{}
	for _, id := range keys {
		byRule[id.rule] = append(byRule[id.rule], id.key)
	}
	for rule, ofRule := range byRule {
		// Keys are kept only under the inputs that made them, or a visitor could tie its own key to another's name.
		hashes := c.hashesFor(rule, policies, inputs, false)
		if len(hashes) > 1 {
			hashes = c.hashesFor(rule, policies, inputs, true)
		}
		if len(hashes) == 1 {
			c.senderKeys.set(senderID{rule: rule, hash: hashes[0]}, ofRule)
		}
	}
}

// hashesFor gives the different senders that a request is to the limits of one rule. Matching is slow, so it is optional.
func (c *Client) hashesFor(rule string, policies []*policy, inputs map[string]string, match bool) (hashes []uint64) {
	for _, p := range policies {
		for _, limit := range p.limits {
			if limit.Rule != rule || match && !(p.when.hold(inputs) && limit.when.hold(inputs)) {
				continue
			}
			if hash, applies := c.senderOf(limit, inputs); applies && !slices.Contains(hashes, hash) {
				hashes = append(hashes, hash)
			}
		}
	}
	return hashes
}

func (c *Client) learnListing(p *policy, inputs map[string]string, gate *weirpb.GateAnswer) {
	hash, _ := c.hashOf(p.Sender, p.proxies, inputs)
	id := senderID{policy: p.Name, hash: hash}
	if gate.GetDeniedBy() == p.Name {
		c.senders.set(id, listedDenied)
	} else if slices.Contains(gate.GetAllowedBy(), p.Name) {
		c.senders.set(id, listedAllowed)
	} else if _, listed := c.senders.get(id); listed && gate.GetDeniedBy() == "" && p.when.hold(inputs) {
		c.senders.delete(id)
	}
}

// senderOf is false if the request skips the limit. A peer with no address, as on a Unix socket, does not.
func (c *Client) senderOf(limit *policyLimit, inputs map[string]string) (hash uint64, applies bool) {
	hash, given := c.hashOf(limit.Key, limit.proxies, inputs)
	return hash, given || slices.Contains(limit.Key, ":address")
}

// keysFor gives a limit's keys for a request. Routes that overlap can give an endpoint several.
func (c *Client) keysFor(limit *policyLimit, inputs map[string]string) []string {
	if len(limit.Key) == 0 {
		return []string{""}
	}
	hash, applies := c.senderOf(limit, inputs)
	if !applies {
		return nil
	}
	if keys, known := c.senderKeys.get(senderID{rule: limit.Rule, hash: hash}); known {
		return keys
	}
	return []string{standIn + strconv.FormatUint(hash, 36)}
}

func (c *Client) gateAlone(policies []policy, inputs map[string]string) GateAnswer {
	var limits []*policyLimit
	for _, p := range policies {
		hash, _ := c.hashOf(p.Sender, p.proxies, inputs)
		switch listed, _ := c.senders.get(senderID{policy: p.Name, hash: hash}); listed {
		case listedDenied:
			c.count(&Decision{Rule: p.Name, Key: standIn})
			return refusedAlone(http.StatusForbidden, "", Never)
		case "":
			limits = append(limits, p.limits...)
		}
	}
	var checks []check
	wordings := map[keyID]*policyLimit{}
	for _, limit := range limits {
		for _, key := range c.keysFor(limit, inputs) {
			id := keyID{limit.Rule, key}
			if wordings[id] != nil {
				continue
			}
			if left := time.Until(c.stops.bans[id]); left > 0 {
				c.count(&Decision{Rule: id.rule, Key: id.key})
				return refusedAlone(int(limit.Status), cmp.Or(limit.BanMessage, limit.Message), ceilMs(left))
			}
			wordings[id], checks = limit, append(checks, check{keyID: id, cost: 1})
		}
	}
	answer := GateAnswer{Allowed: true, Status: http.StatusOK}
	if len(checks) == 0 {
		return answer
	}
	d := c.decideAlone(checks, false)
	c.count(&d)
	if d.Reason == ReasonUnavailable {
		answer = refusedAlone(http.StatusServiceUnavailable, "", d.RetryAfter)
	} else if limit := wordings[d.keyID()]; !d.Allowed {
		answer = refusedAlone(int(limit.Status), limit.Message, d.RetryAfter)
	}
	answer.Decision = &d
	return answer
}

func refusedAlone(status int, message string, retryAfter time.Duration) GateAnswer {
	answer := GateAnswer{Status: status, Message: cmp.Or(message, http.StatusText(status)), RetryAfter: retryAfter}
	if retryAfter != Never {
		answer.Headers = map[string]string{"retry-after": strconv.FormatInt(int64((retryAfter+time.Second-1)/time.Second), 10)}
	}
	return answer
}
