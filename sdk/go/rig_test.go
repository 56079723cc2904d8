package weir_test

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"weir.example/weir"
)

// patience is a deadline that a loaded machine does not reach.
const patience = 30 * time.Second

// node is a real node, from the repository's build.
type node struct {
	t             *testing.T
	address, http string
	rules         string
	process       *exec.Cmd
}

func startNode(t *testing.T, rules string) *node {
	t.Helper()
	n := &node{t: t, rules: filepath.Join(t.TempDir(), "weir.yaml")}
	first, second := listen(t), listen(t)
	n.address, n.http = first.Addr().String(), second.Addr().String()
	first.Close()
	second.Close()
	ok(t, os.WriteFile(n.rules, []byte(rules), 0o600))
	t.Cleanup(n.kill)
	n.start()
	return n
}

func (n *node) start() {
	n.process = exec.Command("node", "../../dist/server/cli/main.js", "serve", "--rules", n.rules, "--listen", n.address, "--http", n.http)
	n.process.Stderr = n.t.Output()
	ok(n.t, n.process.Start())
	until(n.t, "the node listens", func() bool { return n.metrics() != "" })
}

func (n *node) kill() {
	_ = n.process.Process.Kill()
	_ = n.process.Wait()
}

func (n *node) signal(signal syscall.Signal) { ok(n.t, n.process.Process.Signal(signal)) }

func (n *node) metrics() string {
	response, err := http.Get("http://" + n.http + "/metrics")
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

// metric adds up the series that start with prefix.
func (n *node) metric(prefix string) (total int) {
	for line := range strings.Lines(n.metrics()) {
		if fields := strings.Fields(line); strings.HasPrefix(line, prefix) {
			value, _ := strconv.Atoi(fields[len(fields)-1])
			total += value
		}
	}
	return total
}

func (n *node) connect(options ...weir.ConnectOption) *weir.Client {
	n.t.Helper()
	usual := []weir.ConnectOption{
		weir.WithDeadline(patience), weir.WithConnectTimeout(patience), weir.WithLogger(slog.New(slog.DiscardHandler)),
	}
	client := must(weir.Connect(n.t.Context(), n.address, append(usual, options...)...))
	n.t.Cleanup(func() { client.Close() })
	return client
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	return listener
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func contains(t *testing.T, got any, part string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), part) {
		t.Fatalf("%q lacks %q", fmt.Sprint(got), part)
	}
}
