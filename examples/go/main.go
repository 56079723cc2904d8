// A client of Weir on plain gRPC. It makes COUNT calls, and prints how they ended as JSON.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"os"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const usage = `usage: client ADDRESS limit RULE KEY COUNT
       client ADDRESS lease RULE KEY COUNT
       client ADDRESS protect BREAKER URL COUNT
WEIR_TOKEN gives a bearer token.`

func main() {
	log.SetFlags(0)
	if len(os.Args) != 6 {
		log.Fatal(usage)
	}
	address, command, name, target := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	count, err := strconv.Atoi(os.Args[5])
	check(err)
	connection, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(err)
	defer connection.Close()
	client := NewClient(connection, 5*time.Second)
	ctx := context.Background()
	if token := os.Getenv("WEIR_TOKEN"); token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}

	ended := map[string]int{}
	verdict := map[bool]string{true: "allowed", false: "refused"}
	switch command {
	case "limit":
		for range count {
			allowed, err := client.Acquire(ctx, name, target)
			check(err)
			ended[verdict[allowed]]++
		}
	case "lease":
		lease := client.Lease(name, target)
		defer lease.Release(ctx)
		for range count {
			allowed, local, err := lease.Take(ctx)
			check(err)
			ended[verdict[allowed]]++
			if local {
				ended["local"]++
			}
			time.Sleep(time.Millisecond)
		}
	case "protect":
		for range count {
			err := client.Protect(ctx, name, func(ctx context.Context) error { return get(ctx, target) })
			_, fromWeir := status.FromError(err)
			switch {
			case err == nil:
				ended["succeeded"]++
			case errors.Is(err, ErrRefused):
				ended["refused"]++
			case fromWeir:
				log.Fatal(err)
			default:
				ended["failed"]++
			}
		}
	default:
		log.Fatal(usage)
	}
	check(json.NewEncoder(os.Stdout).Encode(ended))
}

func get(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: 30 * time.Second}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= 400 {
		return errors.New(response.Status)
	}
	return nil
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
