// Package weirhttp applies Weir's gateway policies to a net/http server.
package weirhttp

import (
	"cmp"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"weir.example/weir"
	"weir.example/weir/internal/inbound"
)

// Options are all optional.
type Options struct {
	// Policies are those to apply, by default all that match.
	Policies []string
	Headers  weir.HeaderStyle
	// With User or APIKey, the header that a policy names for it is not read. They give "" for a request that has none.
	User, APIKey func(*http.Request) string
	// Tenant and Priority come before a policy's. Never take a priority from what a visitor can write.
	Tenant, Priority func(*http.Request) string
	// Skip lets a request through unchecked and uncharged.
	Skip func(*http.Request) bool
	// OnRefused sends a refusal of your own. The answer's headers are already set.
	OnRefused func(http.ResponseWriter, *http.Request, weir.GateAnswer)
	// OnError answers after a fault, such as an unknown policy. By default that is logged, and answered with 500.
	OnError func(http.ResponseWriter, *http.Request, error)
}

// Limit gives middleware that decides each request. The handler gets the ResponseWriter itself, so it can still flush
// or hijack, and finds the decision with weir.FromContext. Permits are held until it returns.
func Limit(client *weir.Client, options Options) func(http.Handler) http.Handler {
	if options.OnRefused == nil {
		options.OnRefused = refuse
	}
	if options.OnError == nil {
		options.OnError = fail
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if options.Skip != nil && options.Skip(r) {
				next.ServeHTTP(w, r)
				return
			}
			answer, err := client.Gate(r.Context(), options.requestOf(r))
			if err != nil {
				options.OnError(w, r, err)
				return
			}
			defer answer.Release()
			for name, value := range answer.Headers {
				w.Header().Set(name, value)
			}
			if answer.Decision != nil {
				r = r.WithContext(weir.NewContext(r.Context(), *answer.Decision))
			}
			if answer.Allowed {
				next.ServeHTTP(w, r)
			} else {
				options.OnRefused(w, r, answer)
			}
		})
	}
}

func (o *Options) requestOf(r *http.Request) weir.GateRequest {
	return weir.GateRequest{
		Method: cmp.Or(r.Method, http.MethodGet),
		Path:   pathOf(r),
		// Middleware that sets RemoteAddr often leaves the port out.
		Address: cmp.Or(inbound.Host(r.RemoteAddr), r.RemoteAddr),
		Header: func(name string) []string {
			if name == "host" {
				return []string{r.Host}
			}
			return r.Header.Values(name)
		},
		User: inbound.Ask(o.User, r), APIKey: inbound.Ask(o.APIKey, r),
		Tenant: inbound.Text(o.Tenant, r), Priority: inbound.Text(o.Priority, r),
		Policies: o.Policies, Headers: o.Headers,
	}
}

// pathOf gives the path that net/http routes by. For it, "x:/a" is the path "/a", and "#" starts no fragment.
func pathOf(r *http.Request) string {
	// RequestURI has the whole path, even behind http.StripPrefix.
	target, err := url.ParseRequestURI(r.RequestURI)
	if err != nil {
		target = r.URL
	}
	return strings.ReplaceAll(cmp.Or(target.RawPath, target.EscapedPath()), "#", "%23")
}

func refuse(w http.ResponseWriter, _ *http.Request, answer weir.GateAnswer) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(answer.Status)
	_, _ = io.WriteString(w, answer.Message)
}

func fail(w http.ResponseWriter, r *http.Request, err error) {
	// A visitor who has left, or a request that has run out of time, is no fault.
	status := http.StatusServiceUnavailable
	if r.Context().Err() == nil {
		slog.ErrorContext(r.Context(), "weir: the rate limiter failed", "error", err)
		status = http.StatusInternalServerError
	}
	http.Error(w, http.StatusText(status), status)
}
