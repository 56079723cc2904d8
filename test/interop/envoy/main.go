// Sends each ShouldRateLimit request on standard input with Envoy's own client, and prints its answer. Both are
// lines of JSON.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	ratelimit "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
)

func main() {
	connection, err := grpc.NewClient(os.Args[1], grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(err)
	defer connection.Close()
	client := ratelimit.NewRateLimitServiceClient(connection)
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		request := &ratelimit.RateLimitRequest{}
		check(protojson.Unmarshal(lines.Bytes(), request))
		response, err := client.ShouldRateLimit(ctx, request)
		if err != nil {
			fmt.Printf("{\"error\":%q}\n", status.Convert(err).Message())
			continue
		}
		answer, err := protojson.Marshal(response)
		check(err)
		fmt.Printf("%s\n", answer)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
