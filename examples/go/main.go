// Takes a limit and protects a call. Start a node with `make run`, then: go -C examples/go run . [ADDRESS]
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"weir.example/weir"
)

func main() {
	ctx, address := context.Background(), "127.0.0.1:50051"
	if len(os.Args) > 1 {
		address = os.Args[1]
	}
	client, err := weir.Connect(ctx, address)
	check(err)
	defer client.Close()

	for range 6 {
		decision, err := client.Acquire(ctx, "login", "alice")
		check(err)
		if decision.Allowed {
			fmt.Println("allowed")
		} else {
			fmt.Println("refused: retry in", decision.RetryAfter)
		}
	}

	charge := weir.Wrap(client, "payments", pay, weir.Fallback(payLater))
	receipt, err := charge(ctx, "order 7")
	check(err)
	fmt.Println(receipt)
}

func pay(_ context.Context, order string) (string, error) { return order + " is paid", nil }

func payLater(_ context.Context, err error) (string, error) { return "pay later: " + err.Error(), nil }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
