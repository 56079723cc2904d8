package weir

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"weir.example/weir/internal/link"
	"weir.example/weir/weirpb"
)

// maxInputs bounds, in bytes, the parts of a request that the policies read. Cutting them short could hide a route or
// an address, so a longer request is refused. net/http accepts 1 MB, and a few paths of that length would keep a node
// busy past every client's deadline.
const maxInputs = 64 << 10

// HeaderStyle selects the headers that tell of a limit.
type HeaderStyle string

// The header styles. The default is HeadersIETF.
const (
	// HeadersIETF is RateLimit and RateLimit-Policy.
	HeadersIETF HeaderStyle = "ietf"
	// HeadersLegacy is X-RateLimit-Limit, X-RateLimit-Remaining and X-RateLimit-Reset.
	HeadersLegacy HeaderStyle = "legacy"
	HeadersBoth   HeaderStyle = "both"
	HeadersNone   HeaderStyle = "none"
)

// GateRequest is an inbound request. Its text may be any bytes.
type GateRequest struct {
	Method string
	// Path is as it was sent, with its escapes.
	Path string
	// Address is the socket's peer, with no port.
	Address string
	// Header gives the values of a header, whose name is in lower case.
	Header func(name string) []string
	GRPC   bool
	// User and APIKey, if set, take the place of the headers that a policy names for them, even if they are empty.
	User, APIKey     *string
	Tenant, Priority string

	// Policies are those to apply, by default all.
	Policies []string
	Headers  HeaderStyle
}

// GateAnswer says how to answer a request.
type GateAnswer struct {
	Allowed bool
	// Status is 200 if the request is allowed.
	Status  int
	Message string
	// Headers are for the response, allowed or not. Their names are in lower case.
	Headers map[string]string
	// RetryAfter is 0 if the request is allowed, and Never if waiting cannot help.
	RetryAfter time.Duration
	// Decision is nil if no limit was asked.
	Decision *Decision

	client  *Client
	permits []*holding
}

// Release gives back the permits of any concurrency rules. Call it when the response has ended. It does not wait.
func (a GateAnswer) Release() {
	if len(a.permits) > 0 {
		a.client.mu.Lock()
		defer a.client.mu.Unlock()
		a.client.releaseAll(a.permits)
	}
}

// Gate applies the gateway policies to a request. The packages weirhttp and weirgrpc call it.
func (c *Client) Gate(ctx context.Context, request GateRequest) (GateAnswer, error) {
	if err := cmp.Or(request.validate(), ctx.Err()); err != nil {
		return GateAnswer{}, err
	}
	c.mu.Lock()
	rules, closed := c.rules, c.closed
	c.mu.Unlock()
	switch {
	case closed:
		return GateAnswer{}, ErrClosed
	case rules == nil && c.onFailure == Deny:
		answer := refusedAlone(http.StatusServiceUnavailable, "", denyRetry)
		answer.Decision = &Decision{Degraded: true, Reason: ReasonUnavailable, RetryAfter: denyRetry}
		return answer, nil
	case rules == nil:
		return GateAnswer{Allowed: true, Status: http.StatusOK}, nil
	}
	policies, err := rules.policiesNamed(request.Policies)
	if err != nil {
		return GateAnswer{}, err
	}
	inputs, size := request.inputs(rules)
	if size > maxInputs {
		return refusedAlone(http.StatusRequestHeaderFieldsTooLarge, "", Never), nil
	}
	message := &weirpb.GateRequest{Inputs: inputs, Policies: request.Policies, Headers: string(request.Headers)}
	var answer GateAnswer
	c.mu.Lock()
	defer c.mu.Unlock()
	err = c.ask(ctx, &link.Call{Gate: message, Weight: 1 + size>>10}, func(from *weirpb.Answer) {
		answer = c.gateAnswerOf(from)
		c.learnSender(policies, inputs, from.Gate, answer.Decision)
	})
	if errors.Is(err, link.ErrUnanswered) {
		// Patterns on a long path take time, and need no lock.
		c.mu.Unlock()
		matched := matching(policies, inputs)
		c.mu.Lock()
		answer, err = c.gateAlone(matched, inputs), nil
	}
	if answer.Decision != nil {
		answer.client, answer.permits = c, c.holdAll(answer.Decision)
	}
	return answer, err
}

func (c *Client) gateAnswerOf(from *weirpb.Answer) GateAnswer {
	gate := from.Gate
	answer := GateAnswer{Status: int(gate.GetStatus()), Message: gate.GetMessage(), Headers: gate.GetHeaders()}
	if answer.Allowed = answer.Status == http.StatusOK; !answer.Allowed {
		answer.RetryAfter = retryAfterOf(gate.RetryAfterMs)
	}
	if from.Decision != nil {
		answer.Decision = new(c.learn(from.Decision, nil, false))
	}
	return answer
}

func (r *GateRequest) validate() error {
	if !slices.Contains([]HeaderStyle{"", HeadersIETF, HeadersLegacy, HeadersBoth, HeadersNone}, r.Headers) {
		return invalid("headers must be ietf, legacy, both or none, not %.80q", r.Headers)
	}
	return checkText("priority", r.Priority)
}
