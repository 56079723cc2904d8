// Package weir is a Traefik middleware that asks a Weir node about each request. Unlike forwardAuth, it gives an
// allowed request the rate limit headers, and lets requests pass when no node answers.
package weir

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// A node refuses 64 KiB of headers, so there is no use in sending them.
const maxHeaderBytes = 60 * 1024

var (
	limitHeaders = []string{
		"RateLimit", "RateLimit-Policy", "Retry-After", "X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset",
	}
	notPassedOn = []string{"Connection", "Expect", "Keep-Alive", "Te", "Upgrade", "Weir-Authorization"}
)

// Config holds the middleware's options.
type Config struct {
	// Address is the URL of forward-auth. It needs refuse=403, by which a limit's 503 differs from an outage.
	Address string `json:"address"`
	Timeout string `json:"timeout"`
	Token   string `json:"token"`
}

// CreateConfig gives the defaults.
func CreateConfig() *Config {
	return &Config{Timeout: "1s"}
}

type middleware struct {
	next   http.Handler
	client *http.Client
	node   *url.URL
	token  string
}

// New makes the middleware of one router.
func New(_ context.Context, next http.Handler, config *Config, _ string) (http.Handler, error) {
	node, err := url.Parse(config.Address)
	if err != nil || !strings.HasPrefix(node.Scheme, "http") || !strings.Contains(node.Path, "refuse=403") {
		return nil, fmt.Errorf("address must be like http://NODE/v1/forward-auth/refuse=403, not %q", config.Address)
	}
	timeout, err := time.ParseDuration(config.Timeout)
	if err != nil || timeout <= 0 {
		return nil, fmt.Errorf("timeout must be a duration such as 1s, not %q", config.Timeout)
	}
	// Idle for less time than the node allows, so that nothing is written to a connection that it is closing.
	transport := &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: 4 * time.Second, DisableCompression: true}
	client := &http.Client{Transport: transport, Timeout: timeout}
	return &middleware{next: next, client: client, node: node, token: config.Token}, nil
}

func (m *middleware) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := m.describe(r)
	if sizeOf(header) > maxHeaderBytes {
		http.Error(w, "Request Header Fields Too Large", http.StatusRequestHeaderFieldsTooLarge)
		return
	}
	// Without the visitor's context, so that hanging up is not taken for an outage.
	answer, err := m.client.Do(&http.Request{Method: http.MethodGet, URL: m.node, Header: header})
	if err != nil {
		log.Printf("weir: a request passes unchecked: %v", err)
		m.next.ServeHTTP(w, r)
		return
	}
	passes := follow(w, answer)
	answer.Body.Close()
	if passes {
		m.next.ServeHTTP(w, r)
	}
}

// describe gives the headers with which to ask about a request.
func (m *middleware) describe(r *http.Request) http.Header {
	header := r.Header.Clone()
	for _, name := range notPassedOn {
		header.Del(name)
	}
	if m.token != "" {
		header.Set("Weir-Authorization", "Bearer "+m.token)
	}
	peer, _, _ := net.SplitHostPort(r.RemoteAddr)
	hops := append(header.Values("X-Forwarded-For"), peer)
	header.Set("X-Forwarded-For", strings.Join(hops, ", "))
	header.Set("X-Forwarded-Method", r.Method)
	header.Set("X-Forwarded-Uri", r.URL.RequestURI())
	header.Set("X-Forwarded-Host", r.Host)
	return header
}

func sizeOf(header http.Header) int {
	size := 0
	for name, values := range header {
		for _, value := range values {
			size += len(name) + len(value) + len(": \r\n")
		}
	}
	return size
}

// follow sets the answer's headers, and sends a refusal or an error. It reports whether the request goes on.
func follow(w http.ResponseWriter, answer *http.Response) bool {
	for _, name := range limitHeaders {
		if value := answer.Header.Get(name); value != "" {
			w.Header().Set(name, value)
		}
	}
	if status, err := strconv.Atoi(answer.Header.Get("Weir-Status")); err == nil {
		http.Error(w, answer.Header.Get("Weir-Message"), status)
		return false
	}
	switch answer.StatusCode {
	case http.StatusNoContent, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	w.Header().Set("Content-Type", answer.Header.Get("Content-Type"))
	w.WriteHeader(answer.StatusCode)
	io.Copy(w, answer.Body)
	return false
}
