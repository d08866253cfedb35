// Package iggyserver runs an Apache Iggy server on loopback, with its default durability.
package iggyserver

import (
	"context"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/waybill-go/waybill/broker"
	_ "github.com/waybill-go/waybill/iggy" // to ask whether the server is up
	"github.com/waybill-go/waybill/test/certs"
	"github.com/waybill-go/waybill/test/process"
)

const (
	// Program is the 0.8 server, as PATH has it.
	Program = "iggy-server"
	// NextProgramEnv is the variable that names a server program of the 0.9 line.
	NextProgramEnv = "WAYBILL_TEST_IGGY_NEXT_SERVER"
)

// The root account, and the stream in the URLs.
const (
	User     = "orders"
	Password = "test-only"
	Stream   = "waybill-test"
)

// Options say what to run.
type Options struct {
	Program string
	// SecureTCP and SecureHTTP turn TLS on. Iggy 0.8.0 stops at once with the second.
	SecureTCP, SecureHTTP bool
	Env                   []string // further settings of the server
}

// A Server is one node.
type Server struct {
	TCP, HTTP string // the listeners' addresses
	Certs     certs.Files
	Dir       string

	options Options
	process *process.Process
}

// Start keeps the server's files in dir, and returns once it answers.
func Start(ctx context.Context, dir string, options Options) (*Server, error) {
	a, err := process.FreeAddresses(2)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s := &Server{TCP: a[0], HTTP: a[1], Dir: dir, options: options}
	s.options.Env = append([]string{
		"IGGY_TCP_ADDRESS=" + s.TCP, "IGGY_HTTP_ADDRESS=" + s.HTTP, "IGGY_QUIC_ENABLED=false", "IGGY_WEBSOCKET_ENABLED=false",
		"IGGY_ROOT_USERNAME=" + User, "IGGY_ROOT_PASSWORD=" + Password, "IGGY_SYSTEM_PATH=" + filepath.Join(dir, "data"),
		"IGGY_SYSTEM_SHARDING_CPU_ALLOCATION=1", "IGGY_SYSTEM_MEMORY_POOL_SIZE=512MiB",
	}, options.Env...)
	if s.Certs, err = certs.Write(dir); err != nil {
		return nil, err
	}
	for prefix, on := range map[string]bool{"IGGY_TCP_TLS_": options.SecureTCP, "IGGY_HTTP_TLS_": options.SecureHTTP} {
		if pair := s.Certs.Server; on {
			s.options.Env = append(s.options.Env, prefix+"ENABLED=true", prefix+"CERT_FILE="+pair.Cert, prefix+"KEY_FILE="+pair.Key)
		}
	}
	return s, s.Resume(ctx)
}

// Resume starts the server again after Kill.
func (s *Server) Resume(ctx context.Context) (err error) {
	cmd := exec.Command(s.options.Program)
	cmd.Dir, cmd.Env = s.Dir, append(os.Environ(), s.options.Env...)
	if s.process, err = process.Start(cmd, filepath.Join(s.Dir, "server.log")); err != nil {
		return err
	}
	// A killed server's ports can still accept for a moment, so only a login shows that the new one is
	// up. A login can take longer than one attempt is given, so it uses the outer context.
	return s.process.Await(ctx, func(context.Context) error {
		b, err := broker.Open(ctx, s.HTTPURL())
		if err != nil {
			return err
		}
		defer b.Close(ctx)
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.TCP)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// Process is the one that Resume started last.
func (s *Server) Process() *process.Process { return s.process }

// Kill ends the server without warning.
func (s *Server) Kill() { s.process.Kill() }

// URL leads to the TCP listener, as root.
func (s *Server) URL() string { return s.url("iggy", s.TCP, s.options.SecureTCP) }

// HTTPURL leads to the HTTP listener, as root.
func (s *Server) HTTPURL() string { return s.url("iggy+http", s.HTTP, s.options.SecureHTTP) }

func (s *Server) url(scheme, address string, secure bool) string {
	u := url.URL{Scheme: scheme, User: url.UserPassword(User, Password), Host: address, Path: Stream}
	if secure {
		u.RawQuery = url.Values{"tls_ca": {s.Certs.CA}}.Encode()
	}
	return u.String()
}
