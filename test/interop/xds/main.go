// Serves rate limit config with go-control-plane, set up as Envoy Gateway sets it up: a snapshot cache behind ADS,
// with mutual TLS. Each line of standard input is a snapshot, as JSON. Each request that it gets is printed as JSON.
//
//	xds-server ADDRESS NODE CERT KEY CA
package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"os"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/envoyproxy/go-control-plane/pkg/server/v3"
	config "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/encoding/protojson"
)

func main() {
	address, node := os.Args[1], os.Args[2]
	snapshots := cache.NewSnapshotCache(false, cache.IDHash{}, nil)
	callbacks := server.CallbackFuncs{StreamRequestFunc: printRequest}
	service := grpc.NewServer(grpc.Creds(mutualTLS(os.Args[3], os.Args[4], os.Args[5])))
	discovery.RegisterAggregatedDiscoveryServiceServer(service, server.NewServer(context.Background(), snapshots, callbacks))
	listener, err := net.Listen("tcp", address)
	check(err)
	go func() { check(service.Serve(listener)) }()

	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		check(snapshots.SetSnapshot(context.Background(), node, snapshotOf(lines.Bytes())))
	}
}

func snapshotOf(line []byte) *cache.Snapshot {
	var given struct {
		Version string
		Configs []json.RawMessage
	}
	check(json.Unmarshal(line, &given))
	resources := []types.Resource{}
	for _, text := range given.Configs {
		each := &config.RateLimitConfig{}
		check(protojson.Unmarshal(text, each))
		resources = append(resources, each)
	}
	snapshot, err := cache.NewSnapshot(given.Version, map[resource.Type][]types.Resource{resource.RateLimitConfigType: resources})
	check(err)
	return snapshot
}

func printRequest(_ context.Context, _ int64, request *discovery.DiscoveryRequest) error {
	text, err := protojson.Marshal(request)
	fmt.Printf("%s\n", text)
	return err
}

func mutualTLS(certFile, keyFile, caFile string) credentials.TransportCredentials {
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	check(err)
	ca, err := os.ReadFile(caFile)
	check(err)
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM(ca)
	return credentials.NewTLS(&tls.Config{
		Certificates: []tls.Certificate{certificate},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    authorities,
		MinVersion:   tls.VersionTLS13,
	})
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
