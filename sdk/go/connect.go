package weir

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"weir.example/weir/internal/link"
)

// OnFailure is what to answer while no node does.
type OnFailure string

// What a client may answer before its first contact. After that, each rule's own onFailure decides.
const (
	Allow OnFailure = "allow"
	Deny  OnFailure = "deny"
	// Local allows too, but gives Protect a breaker with the defaults.
	Local OnFailure = "local"
)

// ConnectOption changes a client.
type ConnectOption func(*settings)

type settings struct {
	deadline, connectTimeout time.Duration
	onFailure                OnFailure
	name                     string
	token                    *string
	tls                      func() (*tls.Config, error)
	log                      *slog.Logger
}

// WithDeadline says how long the cluster may take over a decision before it is made without it. The default is 250 ms.
func WithDeadline(d time.Duration) ConnectOption { return func(s *settings) { s.deadline = d } }

// WithConnectTimeout says how long Connect waits for a node. The default is 2 s.
func WithConnectTimeout(d time.Duration) ConnectOption {
	return func(s *settings) { s.connectTimeout = d }
}

// WithOnFailure says what to answer before the first contact. The default is Allow.
func WithOnFailure(mode OnFailure) ConnectOption { return func(s *settings) { s.onFailure = mode } }

// WithName says what operators see this client as. The default is HOST:PID.
func WithName(name string) ConnectOption { return func(s *settings) { s.name = name } }

// WithToken gives a bearer token.
func WithToken(token string) ConnectOption {
	return func(s *settings) { s.token = new(strings.TrimSpace(token)) }
}

// WithLogger gets the client's warnings. The default is slog.Default.
func WithLogger(log *slog.Logger) ConnectOption { return func(s *settings) { s.log = log } }

// WithTLS turns TLS on. With nil, it trusts the public authorities.
func WithTLS(config *tls.Config) ConnectOption {
	return func(s *settings) {
		s.tls = func() (*tls.Config, error) { return cmp.Or(config, &tls.Config{}), nil }
	}
}

// TLSFiles are the paths of PEM files, which are read again for each new connection. Any may be empty.
type TLSFiles struct {
	// CA signs the nodes' certificates.
	CA string
	// Cert and Key are for mutual TLS.
	Cert, Key string
	// ServerName is the name in the nodes' certificates, by default the host in their address.
	ServerName string
}

// WithTLSFiles turns TLS on, with certificates that may be replaced while the process runs.
func WithTLSFiles(files TLSFiles) ConnectOption { return func(s *settings) { s.tls = files.load } }

func (f TLSFiles) load() (*tls.Config, error) {
	config := &tls.Config{ServerName: f.ServerName}
	if f.CA != "" {
		pem, err := os.ReadFile(f.CA)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, errors.New("the CA file has no certificate")
		}
	}
	if f.Cert != "" || f.Key != "" {
		pair, err := tls.LoadX509KeyPair(f.Cert, f.Key)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// Connect gives a client of a cluster, given some of its nodes ("host:port,host:port") or one DNS name for them.
// The context bounds only the wait for a node. If none answers in time, Connect logs a warning and gives a client that
// keeps trying. A refused token is an error.
func Connect(ctx context.Context, target string, options ...ConnectOption) (*Client, error) {
	host, _ := os.Hostname()
	s := settings{deadline: 250 * time.Millisecond, connectTimeout: 2 * time.Second, onFailure: Allow}
	for _, option := range options {
		option(&s)
	}
	s.name, s.log = cmp.Or(s.name, fmt.Sprintf("%s:%d", host, os.Getpid())), cmp.Or(s.log, slog.Default())
	addresses, addressErr := parseAddresses(target)
	dial, dialErr := s.dialer()
	if err := cmp.Or(addressErr, dialErr, s.validate()); err != nil {
		return nil, err
	}

	c := newClient(ctx, s, link.Config{Addresses: addresses, Dial: dial, Client: s.name + "#" + uuid(), Deadline: s.deadline})
	var err error
	select {
	case err = <-c.contact:
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(s.connectTimeout):
		c.mu.Lock()
		denial, cause := c.link.Denial(), c.link.LastError
		c.mu.Unlock()
		if denial != nil {
			err = errorf(ErrUnauthenticated, "%v", denial)
		} else {
			s.log.Warn("weir: no node has answered yet; still trying", "target", target, "onFailure", s.onFailure, "error", cause)
		}
	}
	if err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

var (
	tokenForm = regexp.MustCompile(`^[!-~]+$`)
	hostForm  = regexp.MustCompile(`^[\w.-]+$`)
)

func (s *settings) validate() error {
	switch {
	case s.onFailure != Allow && s.onFailure != Deny && s.onFailure != Local:
		return invalid("onFailure must be local, allow or deny, not %.80q", s.onFailure)
	case s.token != nil && !tokenForm.MatchString(*s.token):
		return invalid("the token must be ASCII text with no space, and not empty")
	case s.deadline < time.Millisecond:
		return invalid("the deadline must be at least 1ms, not %v", s.deadline)
	case len(s.name) > 128:
		return invalid("the name has %d bytes; the most is 128", len(s.name))
	}
	return cmp.Or(checkText("the name", s.name), checkWait("the deadline", s.deadline), checkWait("the connect timeout", s.connectTimeout))
}

func (s *settings) dialer() (link.Dialer, error) {
	token, load := *cmp.Or(s.token, new("")), s.tls
	if load == nil {
		return link.GRPC(token, func() *tls.Config { return nil }), nil
	}
	first, err := load()
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		// Its path could be a key that was taken for one.
		return nil, invalid("cannot read a TLS file: %v", pathErr.Err)
	} else if err != nil {
		return nil, invalid("cannot use the TLS files: %v", err)
	}
	var last atomic.Pointer[tls.Config]
	last.Store(first)
	return link.GRPC(token, func() *tls.Config {
		// While files are half replaced, the last good ones serve.
		if config, err := load(); err == nil {
			last.Store(config)
		}
		return last.Load()
	}), nil
}

func parseAddresses(target string) ([]string, error) {
	var addresses []string
	for given := range strings.SplitSeq(target, ",") {
		given = strings.TrimSpace(given)
		host, port, err := net.SplitHostPort(given)
		if err != nil {
			host, port = strings.TrimSuffix(strings.TrimPrefix(given, "["), "]"), "50051"
		}
		_, notIP := netip.ParseAddr(host)
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || notIP != nil && !hostForm.MatchString(host) {
			return nil, invalid("a node's address is HOST or HOST:PORT, not %.80q", given)
		}
		addresses = append(addresses, net.JoinHostPort(host, port))
	}
	return addresses, nil
}

func uuid() string {
	var b [16]byte
	_, _ = rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
