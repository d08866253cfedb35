// Package registryserver gives a test a schema registry. It runs Apicurio Registry
// on loopback and in memory, from the archive that pom.xml names.
package registryserver

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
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
	if url := os.Getenv(Env); url != "" {
		return url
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
	address string
	process *process.Process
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
	s := &Server{address: addresses[0]}
	host, port, _ := net.SplitHostPort(s.address)
	java := exec.Command("java", "-Xmx300m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.io.tmpdir="+dir,
		"-Dquarkus.http.host="+host, "-Dquarkus.http.port="+port, "-jar", jars[0])
	client, err := sr.NewClient(sr.URLs(s.URL()))
	if err != nil {
		return nil, err
	}
	if s.process, err = process.Start(java, filepath.Join(dir, "registry.log")); err != nil {
		return nil, err
	}
	return s, s.process.Await(ctx, func(ctx context.Context) error {
		_, err := client.Subjects(ctx)
		return err
	})
}

// URL leads to the server's copy of Confluent's API.
func (s *Server) URL() string { return "http://" + s.address + "/apis/ccompat/v6" }

// Kill ends the server without warning.
func (s *Server) Kill() { s.process.Kill() }
