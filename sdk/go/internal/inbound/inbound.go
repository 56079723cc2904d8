// Package inbound is what the HTTP middleware and the gRPC interceptors share.
package inbound

import "net"

// Host gives a peer's address without its port, or "" for one that has none, as on a Unix socket.
func Host(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

// Ask gives the answer of an optional function, or nil if there is no function.
func Ask[R any](f func(R) string, request R) *string {
	if f == nil {
		return nil
	}
	return new(f(request))
}

// Text gives the answer of an optional function, or "".
func Text[R any](f func(R) string, request R) string {
	if f == nil {
		return ""
	}
	return f(request)
}
