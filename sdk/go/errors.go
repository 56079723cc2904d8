package weir

import (
	"fmt"
	"time"
)

// Error is every error that Weir raises. Test for a kind with errors.Is and one of the Err values.
type Error struct {
	// Code is the same in each of Weir's SDKs, such as "unknown-rule".
	Code    string
	Message string
	// RetryAfter is set on a refusal by Protect. It is Never if waiting cannot help.
	RetryAfter time.Duration

	cause error
}

// A caller's mistakes. Nothing is charged, and no fallback runs.
var (
	ErrInvalidArgument  = &Error{Code: "invalid-argument", Message: "an argument is malformed"}
	ErrUnknownRule      = &Error{Code: "unknown-rule", Message: "no such rule, plan, breaker or policy"}
	ErrUnauthenticated  = &Error{Code: "unauthenticated", Message: "the token is missing or wrong"}
	ErrPermissionDenied = &Error{Code: "permission-denied", Message: "the token lacks this right"}
	ErrClosed           = &Error{Code: "closed", Message: "the client is closed"}
	ErrOverloaded       = &Error{Code: "overloaded", Message: "too much is already waiting for a node"}
)

// Why Protect refused a call or cut it short.
var (
	ErrBreakerOpen     = &Error{Code: "breaker-open", Message: "the breaker is open"}
	ErrRampingUp       = &Error{Code: "ramping-up", Message: "the breaker lets only part of the calls through"}
	ErrOverLimit       = &Error{Code: "over-limit", Message: "the limit refused the call"}
	ErrExceedsCapacity = &Error{Code: "exceeds-capacity", Message: "the cost can never pass the limit"}
	ErrPaused          = &Error{Code: "paused", Message: "the limit's key is paused"}
	ErrBulkheadFull    = &Error{Code: "bulkhead-full", Message: "no permit was free"}
	ErrUnavailable     = &Error{Code: "unavailable", Message: "no node answers, and onFailure is deny"}
	ErrTimeout         = &Error{Code: "timeout", Message: "the call took longer than the breaker's timeout"}
)

func (e *Error) Error() string { return "weir: " + e.Message }

// Is says whether target is an Error with the same code.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && other.Code == e.Code
}

// Unwrap gives the error that a call which timed out returned.
func (e *Error) Unwrap() error { return e.cause }

func errorf(kind *Error, format string, args ...any) *Error {
	return &Error{Code: kind.Code, Message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error { return errorf(ErrInvalidArgument, format, args...) }

func unknown(kind, name string) error { return errorf(ErrUnknownRule, "unknown %s %.80q", kind, name) }

// callersFault gives nil for a node's fault that the caller did not cause, which counts as an outage.
func callersFault(code, message string) error {
	switch code {
	case ErrInvalidArgument.Code, ErrUnknownRule.Code, ErrPermissionDenied.Code:
		return &Error{Code: code, Message: message}
	}
	return nil
}
