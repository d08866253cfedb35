// Package pgserver runs PostgreSQL on loopback, with its data in a temporary folder.
package pgserver

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/waybill-go/waybill/test/process"
)

// Env is the variable that holds the URL of a server to use in place of a new one.
const Env = "WAYBILL_TEST_POSTGRES"

// A Server is a PostgreSQL for tests and benchmarks. It has one superuser, and the default
// settings but for room for more connections.
type Server struct {
	bin, dir          string
	address, password string
	owner             *syscall.SysProcAttr
	process           *process.Process
}

// Start returns once the server answers. Under root it runs as the user postgres.
func Start(ctx context.Context) (_ *Server, err error) {
	s := &Server{password: rand.Text()}
	if s.bin, err = findPrograms(); err != nil {
		return nil, err
	}
	addresses, err := process.FreeAddresses(1)
	if err != nil {
		return nil, err
	}
	s.address = addresses[0]
	// Not a test's own folder, which the user postgres couldn't enter.
	if s.dir, err = os.MkdirTemp("", "waybill-postgres-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	passwordFile := filepath.Join(s.dir, "password")
	if err := os.WriteFile(passwordFile, []byte(s.password), 0o600); err != nil {
		return nil, err
	}
	if s.owner, err = runAsPostgres(s.dir, passwordFile); err != nil {
		return nil, err
	}
	initdb := s.command("initdb", "--username=waybill", "--pwfile="+passwordFile, "--auth=scram-sha-256",
		"--encoding=UTF8", "--no-locale", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, out)
	}
	return s, s.Resume(ctx)
}

// findPrograms looks on the path, and then where Debian keeps them.
func findPrograms() (dir string, err error) {
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is well-formed
	for _, name := range append([]string{"initdb"}, debian...) {
		if path, err := exec.LookPath(name); err == nil {
			return filepath.Dir(path), nil
		}
	}
	return "", fmt.Errorf("install the package postgresql for its initdb, or set $%s: %w", Env, exec.ErrNotFound)
}

// Resume starts the server again after Stop.
func (s *Server) Resume(ctx context.Context) (err error) {
	host, port, _ := net.SplitHostPort(s.address) // it came from a listener
	cmd := s.command("postgres", "-h", host, "-p", port, "-c", "unix_socket_directories=", "-c", "max_connections=300")
	if s.process, err = process.Start(cmd, filepath.Join(s.dir, "server.log")); err != nil {
		return err
	}
	return s.process.Await(ctx, connectCheck(s.URL()))
}

// connectCheck returns a function that succeeds once the server at url accepts a connection.
func connectCheck(url string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := pgconn.Connect(ctx, url)
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	}
}

// Stop ends the server as a crash would, with no checkpoint, but leaves none of its processes behind.
func (s *Server) Stop() {
	if s.process == nil {
		return
	}
	if s.command("pg_ctl", "stop", "--mode=immediate", "--no-wait").Run() != nil {
		s.process.Kill()
	}
	s.process.Wait()
	s.process = nil
}

// Close stops the server and deletes its data.
func (s *Server) Close() {
	s.Stop()
	os.RemoveAll(s.dir)
}

// URL is the connection string for the database postgres.
func (s *Server) URL() string {
	return "postgres://waybill:" + s.password + "@" + s.address + "/postgres?sslmode=disable"
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, program), append([]string{"-D", filepath.Join(s.dir, "data")}, args...)...)
	cmd.Dir, cmd.SysProcAttr = s.dir, s.owner
	return cmd
}
