package weir

import (
	"context"
	"time"
)

// Option changes one call. A call that has no use for an option fails with ErrInvalidArgument.
type Option struct {
	kind   optionKind
	number int64
	text   string
	value  any
}

type optionKind uint

const (
	optCost optionKind = 1 << iota
	optPlan
	optLimit
	optAnchor
	optTenant
	optPriority
	optMaxWait
	optKey
	optLimitKey
	optIsFailure
	optFallback

	forCheck   = optCost | optPlan | optLimit | optAnchor | optTenant | optPriority
	forAcquire = forCheck | optMaxWait
	forProtect = optCost | optTenant | optPriority | optMaxWait | optKey | optLimitKey | optIsFailure | optFallback
)

var optionNames = map[optionKind]string{
	0: "an empty Option", optCost: "Cost", optPlan: "Plan", optLimit: "Limit", optAnchor: "Anchor", optTenant: "Tenant",
	optPriority: "Priority", optMaxWait: "MaxWait", optKey: "Key", optLimitKey: "LimitKey", optIsFailure: "IsFailure",
	optFallback: "Fallback",
}

// Cost is the number of tokens to take, by default 1.
func Cost(tokens int64) Option { return Option{kind: optCost, number: tokens} }

// Plan names one of the rule's plans.
func Plan(name string) Option { return Option{kind: optPlan, text: name} }

// Limit takes the place of the rule's or the plan's, if the rule has callerLimit.
func Limit(limit int64) Option { return Option{kind: optLimit, number: limit} }

// Anchor is a date such as "2026-03-31", on whose day each period of a calendar quota starts.
func Anchor(date string) Option { return Option{kind: optAnchor, text: date} }

// Tenant says whose share of a contended key the call takes.
func Tenant(name string) Option { return Option{kind: optTenant, text: name} }

// Priority names one of the rule's priorities.
func Priority(name string) Option { return Option{kind: optPriority, text: name} }

// MaxWait lets the call wait in line for its tokens, though not past its context's deadline.
func MaxWait(wait time.Duration) Option { return Option{kind: optMaxWait, number: int64(wait)} }

// Key gives the breaker of Protect a state of its own for this host or tenant.
func Key(key string) Option { return Option{kind: optKey, text: key} }

// LimitKey is the key for the breaker's limit and concurrency rule, by default that of Key.
func LimitKey(key string) Option { return Option{kind: optLimitKey, text: key} }

// IsFailure says which errors count against the breaker, by default all. Any other is returned with no fallback.
func IsFailure(test func(error) bool) Option { return Option{kind: optIsFailure, value: test} }

// Fallback answers in place of a protected call that failed or was refused. T must be the type of that call's result.
func Fallback[T any](answer func(ctx context.Context, err error) (T, error)) Option {
	return Option{kind: optFallback, value: answer}
}

// options are a call's options, gathered.
type options struct {
	given         optionKind
	cost, limit   int64
	terms         Terms
	maxWait       time.Duration
	key, limitKey string
	isFailure     func(error) bool
	fallback      any
}

func (o *options) apply(list []Option, allowed optionKind) error {
	for i := range list {
		option := &list[i]
		if option.kind&allowed == 0 {
			return invalid("%s is not an option of this call", optionNames[option.kind])
		}
		o.given |= option.kind
		switch option.kind {
		case optCost:
			o.cost = option.number
		case optPlan:
			o.terms.Plan = option.text
		case optLimit:
			o.limit = option.number
		case optAnchor:
			o.terms.Anchor = option.text
		case optTenant:
			o.terms.Tenant = option.text
		case optPriority:
			o.terms.Priority = option.text
		case optMaxWait:
			o.maxWait = time.Duration(option.number)
		case optKey:
			o.key = option.text
		case optLimitKey:
			o.limitKey = option.text
		case optIsFailure:
			o.isFailure, _ = option.value.(func(error) bool)
		case optFallback:
			o.fallback = option.value
		}
	}
	if err := checkCount("cost", o.cost); err != nil {
		return err
	}
	return checkWait("MaxWait", o.maxWait)
}

func (o *options) check(rule, key string) check {
	k := check{keyID: keyID{rule, key}, cost: 1}
	if o.given&optCost != 0 {
		k.cost = float64(o.cost)
	}
	if o.given&optLimit != 0 || o.terms != (Terms{}) {
		terms := o.terms
		if k.terms = &terms; o.given&optLimit != 0 {
			terms.Limit = new(o.limit)
		}
	}
	return k
}
