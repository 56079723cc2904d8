package weir_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"weir.example/weir"
)

const stallDeadline = 2 * time.Second

// TestMain makes this binary the client of the test below, since a process cannot resume itself.
func TestMain(m *testing.M) {
	address, ctx := os.Getenv("WEIR_STALLED_CLIENT_OF"), context.Background()
	if address == "" {
		m.Run()
		return
	}
	client := must(weir.Connect(ctx, address, weir.WithDeadline(stallDeadline), weir.WithConnectTimeout(patience)))
	fmt.Println("connected")
	fmt.Scanln()
	time.AfterFunc(50*time.Millisecond, func() { fmt.Println("asked") })
	decision := must(client.Acquire(ctx, "login", "stalled"))
	fmt.Printf("degraded: %t, used: %d\n", decision.Degraded, decision.Used)
}

func TestAStallOfTheProcessMakesNoDecisionDegraded(t *testing.T) {
	n := startNode(t, limitRules)
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env, child.Stderr = append(os.Environ(), "WEIR_STALLED_CLIENT_OF="+n.address), t.Output()
	input, output := must(child.StdinPipe()), bufio.NewReader(must(child.StdoutPipe()))
	ok(t, child.Start())
	t.Cleanup(func() { _ = child.Wait() })
	equal(t, must(output.ReadString('\n')), "connected\n")

	// The node is stopped too, so that the call is still open when the stall begins.
	n.signal(syscall.SIGSTOP)
	fmt.Fprintln(input)
	equal(t, must(output.ReadString('\n')), "asked\n")
	ok(t, child.Process.Signal(syscall.SIGSTOP))
	time.Sleep(stallDeadline)
	n.signal(syscall.SIGCONT)
	ok(t, child.Process.Signal(syscall.SIGCONT))
	equal(t, must(output.ReadString('\n')), "degraded: false, used: 1\n")
}
