package weir_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"weir.example/weir"
	"weir.example/weir/weirgrpc"
	"weir.example/weir/weirhttp"
)

const policyRules = `
limits:
  visits: { limit: 2, per: 1h }
  streams: { concurrency: 1, expiresAfter: 1h }
  strict: { limit: 100, per: 1h, onFailure: deny }
policies:
  site:
    trustedProxies: none
    user: { header: X-User }
    deny: user:mallory
    limits:
      - { rule: visits, by: user, match: { route: /app/search }, message: Slow down. }
      - { rule: visits, by: user, match: { grpc: grpc.health.v1.Health/Check }, message: Slow down. }
      - { rule: visits, by: user, match: { route: /app/files/:name/raw } }
      - { rule: streams, by: user, match: { route: /app/stream } }
      - { rule: streams, by: user, match: { grpc: grpc.health.v1.Health/Watch } }
      - { rule: strict, match: { grpc: grpc.health.v1.Health/List } }
`

// visit writes the request by hand, since Go's client would not send odd bytes.
func visit(t *testing.T, server *httptest.Server, path, user string) (*http.Response, net.Conn) {
	conn := must(net.Dial("tcp", server.Listener.Addr().String()))
	t.Cleanup(func() { conn.Close() })
	must(fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: site\r\nX-User: %s\r\n\r\n", path, user))
	return must(http.ReadResponse(bufio.NewReader(conn), nil)), conn
}

func site(t *testing.T, client *weir.Client, options weirhttp.Options) *httptest.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		decision, _ := weir.FromContext(r.Context())
		fmt.Fprint(w, decision.Key)
	})
	mux.HandleFunc("/stream", func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	mux.HandleFunc("/hijack", func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := w.(http.Hijacker).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 202 Accepted\r\n\r\n")
	})
	server := httptest.NewServer(http.StripPrefix("/app", weirhttp.Limit(client, options)(mux)))
	t.Cleanup(server.Close)
	return server
}

func TestHTTP(t *testing.T) {
	n := startNode(t, policyRules)
	client := n.connect()
	server := site(t, client, weirhttp.Options{})
	statuses := func(t *testing.T, path, user string, count int) (all []int) {
		for range count {
			response, _ := visit(t, server, path, user)
			all = append(all, response.StatusCode)
		}
		return all
	}
	body := func(response *http.Response) string { return string(must(io.ReadAll(response.Body))) }

	t.Run("headers and refusals", func(t *testing.T) {
		allowed, _ := visit(t, server, "/app/search?q=1", "alice")
		equal(t, allowed.Header.Get("RateLimit-Policy"), `"visits";q=2;w=3600`)
		equal(t, body(allowed), "alice")
		visit(t, server, "/app/search", "alice")
		refused, _ := visit(t, server, "/app/%73earch", "alice")
		equal(t, refused.StatusCode, 429)
		equal(t, body(refused), "Slow down.")
		equal(t, refused.Header.Get("Retry-After") != "", true)
		equal(t, statuses(t, "/app/", "mallory", 1), []int{403})
	})

	t.Run("options", func(t *testing.T) {
		own := site(t, client, weirhttp.Options{
			Headers:   weir.HeadersLegacy,
			User:      func(*http.Request) string { return "session" },
			Tenant:    func(*http.Request) string { return strings.Repeat("\xff", 2000) },
			Skip:      func(r *http.Request) bool { return r.URL.Query().Has("free") },
			OnRefused: func(w http.ResponseWriter, _ *http.Request, _ weir.GateAnswer) { w.WriteHeader(418) },
		})
		for i, want := range []int{200, 200, 418} {
			response, _ := visit(t, own, "/app/search", fmt.Sprint("forged-", i))
			equal(t, response.StatusCode, want)
			equal(t, response.Header.Get("X-RateLimit-Limit"), "2")
		}
		skipped, _ := visit(t, own, "/app/search?free", "")
		equal(t, skipped.StatusCode, 200)
		faulty, _ := visit(t, site(t, client, weirhttp.Options{Policies: []string{"absent"}}), "/app/", "")
		equal(t, faulty.StatusCode, 500)
	})

	t.Run("a flushed response holds its permit until the visitor leaves", func(t *testing.T) {
		first, conn := visit(t, server, "/app/stream", "alice")
		equal(t, first.StatusCode, 200)
		equal(t, statuses(t, "/app/stream", "alice", 1), []int{429})
		conn.Close()
		until(t, "the permit is back", func() bool { return used(client, "streams", "alice") == 0 })
		equal(t, statuses(t, "/app/hijack", "alice", 1), []int{202})
	})

	asGoReadsIt := func(t *testing.T, name string) {
		for i, target := range []string{"x:/app/search", "http:/app/search", "http://site/app/search", "/app/files/a#/raw"} {
			equal(t, statuses(t, target, fmt.Sprint(name, i), 3), []int{200, 200, 429})
		}
		// The handler's Header.Get gives the first of two.
		for i, want := range []int{200, 200, 429} {
			equal(t, statuses(t, "/app/search", fmt.Sprint(name, "\r\nX-User: ", i), 1), []int{want})
		}
		equal(t, statuses(t, "/app/", "mallory\r\nX-User: other", 1), []int{403})
	}
	t.Run("a request is read as the handler reads it", func(t *testing.T) { asGoReadsIt(t, "dave") })

	odd := func(t *testing.T, name string) {
		equal(t, statuses(t, "/app/search", name+"\xff\xfe", 3), []int{200, 200, 429})
		equal(t, statuses(t, "/app/search", name+strings.Repeat("u", 50_000), 3), []int{200, 200, 429})
		equal(t, statuses(t, "/app/\xff/../search", name, 3)[2], 429)
		equal(t, statuses(t, "/app/search", strings.Repeat("u", 900_000), 1), []int{431})
		equal(t, statuses(t, "/app"+strings.Repeat("/.", 100_000)+"/search", name, 1), []int{431})
	}
	t.Run("odd bytes and long input", func(t *testing.T) { odd(t, "bob") })

	t.Run("in an outage", func(t *testing.T) {
		cutOff(n, client, "visits")
		equal(t, statuses(t, "/app/search", "alice", 1), []int{429})
		equal(t, statuses(t, "/app/", "alice", 1), []int{200})
		equal(t, statuses(t, "/app/", "mallory", 1), []int{403})
		equal(t, statuses(t, "/app/stream", "carol", 2), []int{200, 429})
		odd(t, "carol")
		asGoReadsIt(t, "erin")
	})
}

func TestGRPC(t *testing.T) {
	n := startNode(t, policyRules)
	client := n.connect()
	dial := func(options weirgrpc.Options) grpc_health_v1.HealthClient {
		server := grpc.NewServer(
			grpc.UnaryInterceptor(weirgrpc.UnaryServerInterceptor(client, options)),
			grpc.StreamInterceptor(weirgrpc.StreamServerInterceptor(client, options)),
		)
		grpc_health_v1.RegisterHealthServer(server, health.NewServer())
		listener := listen(t)
		go server.Serve(listener)
		t.Cleanup(server.Stop)
		conn := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()))
		t.Cleanup(func() { conn.Close() })
		return grpc_health_v1.NewHealthClient(conn)
	}
	as := func(user string) context.Context {
		return metadata.AppendToOutgoingContext(t.Context(), "x-user", user)
	}
	service, request := dial(weirgrpc.Options{}), &grpc_health_v1.HealthCheckRequest{}

	var header, trailer metadata.MD
	for range 2 {
		must(service.Check(as("alice"), request, grpc.Header(&header)))
	}
	contains(t, header.Get("ratelimit"), `"visits";r=0`)
	refusal := status.Convert(errorOf(service.Check(as("alice"), request, grpc.Trailer(&trailer))))
	equal(t, refusal.Code(), codes.ResourceExhausted)
	equal(t, refusal.Message(), "Slow down.")
	delay := refusal.Details()[0].(*errdetails.RetryInfo).RetryDelay.AsDuration()
	equal(t, delay > 50*time.Minute, true)
	equal(t, trailer.Get("grpc-retry-pushback-ms"), []string{fmt.Sprint(delay.Milliseconds())})
	equal(t, status.Code(errorOf(service.Check(as("mallory"), request))), codes.PermissionDenied)

	watching, stop := context.WithCancel(as("alice"))
	stream := must(service.Watch(watching, request))
	must(stream.Recv())
	contains(t, must(stream.Header()).Get("ratelimit"), `"streams";r=0`)
	equal(t, status.Code(errorOf(must(service.Watch(as("alice"), request)).Recv())), codes.ResourceExhausted)
	stop()
	until(t, "the permit is back", func() bool { return used(client, "streams", "alice") == 0 })

	faults := make(chan error, 1)
	faulty := dial(weirgrpc.Options{Policies: []string{"absent"}, OnError: func(_ context.Context, err error) { faults <- err }})
	equal(t, status.Code(errorOf(faulty.Check(as("bob"), request))), codes.Internal)
	is(t, <-faults, weir.ErrUnknownRule)

	cutOff(n, client, "visits")
	equal(t, status.Code(errorOf(service.List(as("bob"), &grpc_health_v1.HealthListRequest{}))), codes.Unavailable)
	equal(t, status.Code(errorOf(service.Check(as("alice"), request))), codes.ResourceExhausted)
	must(service.Check(as("bob"), request))
}
