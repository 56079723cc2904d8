// The driver of docs/conformance.md. It is a test binary, since only one of those can have synctest's clock.
package driver

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"log"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"weir.example/weir/internal/link"
	"weir.example/weir/weirpb"
)

type object = map[string]any

type line struct {
	ID      int
	Call    map[string]arguments
	As      string
	Advance int
	Stream  int
	Message []byte
	Closed  bool
}

var output sync.Mutex

func write(value object) {
	output.Lock()
	defer output.Unlock()
	must(json.NewEncoder(os.Stdout).Encode(value))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// serve ends the process with its input.
func serve(handle func(line)) {
	for decoder := json.NewDecoder(bufio.NewReader(os.Stdin)); decoder.More(); {
		var in line
		must(decoder.Decode(&in))
		handle(in)
	}
	os.Exit(0)
}

func TestDriver(t *testing.T) {
	switch os.Getenv("WEIR_DRIVER") {
	case "live":
		app := &application{}
		serve(func(in line) { app.start(context.Background(), in) })
	case "manual":
		synctest.Test(t, manual)
	default:
		t.Fatal("set WEIR_DRIVER to live or manual")
	}
}

// TestMain leaves the driver out of a plain go test.
func TestMain(m *testing.M) {
	if os.Getenv("WEIR_DRIVER") != "" {
		m.Run()
	}
}

// manual reads its input inside the bubble. That is no durable block, so the clock stands still meanwhile.
func manual(*testing.T) {
	app, net := &application{}, &network{}
	ctx := link.WithTestDialer(context.Background(), net.dial)
	serve(func(in line) {
		switch {
		case in.Call != nil:
			app.start(ctx, in)
		case in.Stream > 0:
			net.deliver(in)
		default:
			time.Sleep(time.Duration(in.Advance) * time.Millisecond)
		}
		synctest.Wait()
		write(object{"idle": true})
	})
}

type network struct {
	mu      sync.Mutex
	streams []*stream
}

type stream struct {
	ctx    context.Context
	number int
	inbox  chan line
}

func (n *network) dial(ctx context.Context, address string) (link.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := &stream{ctx, len(n.streams) + 1, make(chan line)}
	n.streams = append(n.streams, s)
	write(object{"open": strings.TrimSuffix(address, ":50051")})
	return s, nil
}

func (n *network) deliver(in line) {
	n.mu.Lock()
	s := n.streams[in.Stream-1]
	n.mu.Unlock()
	select {
	case s.inbox <- in:
	case <-s.ctx.Done():
	}
}

func (s *stream) Send(request *weirpb.SyncRequest) error {
	message, err := proto.Marshal(request)
	must(err)
	write(object{"stream": s.number, "message": message})
	return nil
}

func (s *stream) Recv() (*weirpb.SyncResponse, error) {
	select {
	case in := <-s.inbox:
		if in.Closed {
			return nil, io.EOF
		}
		response := &weirpb.SyncResponse{}
		return response, proto.Unmarshal(in.Message, response)
	case <-s.ctx.Done():
		write(object{"stream": s.number, "closed": true})
		return nil, s.ctx.Err()
	}
}
