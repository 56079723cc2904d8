// Load for the benchmark of the Go client and its peer. It prints what was decided as one line of JSON.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"weir.example/weir"
)

var (
	side    = flag.String("side", "weir", "weir or peer")
	address = flag.String("address", "", "a node, or the peer's Redis")
	rule    = flag.String("rule", "", "Weir's rule")
	limit   = flag.Int("limit", 0, "the peer's limit, a minute")
	keys    = flag.Int("keys", 1, "how many keys each caller goes round")
	callers = flag.Int("callers", 1, "how many call at once")
	warm    = flag.Float64("warm", 0, "seconds before the measurement")
	seconds = flag.Float64("seconds", 1, "seconds to measure")
	rate    = flag.Float64("rate", 0, "calls a second to offer on one key, in place of the closed loop")
	start   = flag.Int64("start", 0, "when to begin at that rate, in Unix milliseconds")
)

type decide func(key string) (allowed, degraded bool)

type result struct {
	Decisions int     `json:"decisions"`
	Allowed   int     `json:"allowed"`
	Degraded  int     `json:"degraded"`
	Seconds   float64 `json:"seconds"`
	// Admitted has when each admission was asked for and answered, in ms from the start.
	Admitted [][2]float64 `json:"admitted,omitempty"`
}

func (r *result) count(allowed, degraded bool) {
	r.Decisions++
	if allowed {
		r.Allowed++
	}
	if degraded {
		r.Degraded++
	}
}

func main() {
	flag.Parse()
	call, stop := open()
	run := closedLoop
	if *rate > 0 {
		run = offer
	}
	measured := run(call)
	check(stop())
	check(json.NewEncoder(os.Stdout).Encode(measured))
}

func open() (decide, func() error) {
	ctx := context.Background()
	if *side == "peer" {
		// With a connection for each caller, none waits for the pool.
		store := redis.NewClient(&redis.Options{Addr: *address, PoolSize: *callers})
		limiter, perMinute := redis_rate.NewLimiter(store), redis_rate.PerMinute(*limit)
		return func(key string) (bool, bool) {
			answer, err := limiter.Allow(ctx, key, perMinute)
			check(err)
			return answer.Allowed > 0, false
		}, store.Close
	}
	client, err := weir.Connect(ctx, *address)
	check(err)
	return func(key string) (bool, bool) {
		decision, err := client.Acquire(ctx, *rule, key)
		check(err)
		return decision.Allowed, decision.Degraded
	}, client.Close
}

func closedLoop(call decide) (total result) {
	const warming, measuring, over = 0, 1, 2
	names := make([]string, *keys)
	for i := range names {
		names[i] = "key-" + strconv.Itoa(i)
	}
	var phase atomic.Int32
	var running sync.WaitGroup
	var adding sync.Mutex
	for caller := range *callers {
		running.Go(func() {
			var own result
			for i := caller * len(names) / *callers; phase.Load() != over; i++ {
				if allowed, degraded := call(names[i%len(names)]); phase.Load() == measuring {
					own.count(allowed, degraded)
				}
			}
			adding.Lock()
			defer adding.Unlock()
			total.Decisions += own.Decisions
			total.Allowed += own.Allowed
			total.Degraded += own.Degraded
		})
	}
	time.Sleep(duration(*warm))
	startedAt := time.Now()
	phase.Store(measuring)
	time.Sleep(duration(*seconds))
	phase.Store(over)
	total.Seconds = time.Since(startedAt).Seconds()
	running.Wait()
	return total
}

// offer starts each call on time, on a goroutine of its own as a server would.
func offer(call decide) result {
	total := result{Seconds: *seconds}
	startAt := time.UnixMilli(*start)
	var running sync.WaitGroup
	var adding sync.Mutex
	for i := range int(*rate * *seconds) {
		time.Sleep(time.Until(startAt.Add(duration(float64(i) / *rate))))
		running.Go(func() {
			asked := time.Since(startAt).Seconds() * 1000
			allowed, degraded := call("shared")
			answered := time.Since(startAt).Seconds() * 1000
			adding.Lock()
			defer adding.Unlock()
			total.count(allowed, degraded)
			if allowed {
				total.Admitted = append(total.Admitted, [2]float64{asked, answered})
			}
		})
	}
	running.Wait()
	return total
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
