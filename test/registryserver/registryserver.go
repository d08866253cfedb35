// Package registryserver gives a test a schema registry. It runs Apicurio Registry
// on loopback and in memory, from the archive that pom.xml names.
package registryserver

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/waybill-go/waybill/test/process"
)

const (
	// Env is the variable that holds the URL of a real registry.
	Env = "WAYBILL_TEST_REGISTRY"
	// LibsEnv is the variable that names the folder with the unpacked archive.
	LibsEnv = "WAYBILL_TEST_REGISTRY_LIBS"
)

// URL returns the real registry if there is one, and otherwise a fake that ends with the test.
// Tests share the real one, so each needs subjects of its own, and can't foresee ids.
func URL(t testing.TB) string {
	if running := os.Getenv(Env); running != "" {
		return running
	}
	return Fake(t).URL()
}

// Fake starts a registry that ends with the test. It takes any schema, compatible or not.
func Fake(t testing.TB) *srfake.Registry {
	fake := srfake.New()
	t.Cleanup(fake.Close)
	return fake
}

// A Server is a running Apicurio Registry.
type Server struct {
	process *process.Process
	// proxy passes one request at a time. The server's database fails those that register at once.
	proxy *httptest.Server
}

// Start returns once the server answers. Its log is in dir.
func Start(ctx context.Context, dir string) (*Server, error) {
	jars, _ := filepath.Glob(filepath.Join(os.Getenv(LibsEnv), "*-runner.jar"))
	if len(jars) != 1 {
		return nil, fmt.Errorf("$%s names no folder with Apicurio's runner jar", LibsEnv)
	}
	addresses, err := process.FreeAddresses(1)
	if err != nil {
		return nil, err
	}
	s := new(Server)
	host, port, _ := net.SplitHostPort(addresses[0])
	java := exec.Command("java", "-Xmx300m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.io.tmpdir="+dir,
		"-Dquarkus.http.host="+host, "-Dquarkus.http.port="+port, "-jar", jars[0])
	if s.process, err = process.Start(java, filepath.Join(dir, "registry.log")); err != nil {
		return nil, err
	}
	s.proxy = httptest.NewServer(oneAtATime(addresses[0]))
	client, err := sr.NewClient(sr.URLs(s.URL()), sr.HTTPClient(s.proxy.Client()))
	if err == nil {
		err = s.process.Await(ctx, func(ctx context.Context) error { return warmUp(ctx, client) })
	}
	if err != nil {
		s.Kill()
		return nil, err
	}
	return s, nil
}

func oneAtATime(address string) http.HandlerFunc {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	var mu sync.Mutex
	return func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		proxy.ServeHTTP(w, r)
	}
}

// warmUp registers a schema of each format. The first takes seconds, which a test's client may not give it.
func warmUp(ctx context.Context, client *sr.Client) error {
	for format, text := range map[sr.SchemaType]string{sr.TypeAvro: `"string"`, sr.TypeProtobuf: `syntax = "proto3"; message A {}`, sr.TypeJSON: `{"$schema":"http://json-schema.org/draft-07/schema#"}`} {
		if _, err := client.RegisterSchema(ctx, "warm-up-"+format.String(), sr.Schema{Schema: text, Type: format}, -1, -1); err != nil {
			return err
		}
	}
	return nil
}

// URL leads to the server's copy of Confluent's API.
func (s *Server) URL() string { return s.proxy.URL + "/apis/ccompat/v6" }

// Kill ends the server without warning.
func (s *Server) Kill() {
	s.process.Kill()
	s.proxy.Close()
}
