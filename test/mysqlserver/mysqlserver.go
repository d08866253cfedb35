// Package mysqlserver runs MySQL or MariaDB on loopback, with its data in a temporary folder.
package mysqlserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/waybill-go/waybill/test/process"
)

// ProgramEnv is the variable that holds the path of MySQL's mysqld. That name on the path may be MariaDB's.
const ProgramEnv = "WAYBILL_TEST_MYSQL_SERVER"

// A Product is MySQL or MariaDB.
type Product struct {
	Name string
	// Env is the variable that holds the data source name of a running server, such as
	// user:password@tcp(127.0.0.1:3306)/. The user must be allowed everything.
	Env string
}

// The products.
var (
	MySQL   = Product{"MySQL", "WAYBILL_TEST_MYSQL"}
	MariaDB = Product{"MariaDB", "WAYBILL_TEST_MARIADB"}
)

func (p Product) findProgram() (string, error) {
	if p == MySQL {
		path, err := exec.LookPath(os.Getenv(ProgramEnv))
		if err != nil {
			return "", fmt.Errorf("name MySQL's mysqld in $%s, or set $%s: %w", ProgramEnv, p.Env, exec.ErrNotFound)
		}
		return path, nil
	}
	onPath, _ := exec.LookPath("mariadbd")
	path, err := exec.LookPath(cmp.Or(onPath, "/usr/sbin/mariadbd")) // Debian keeps it off a user's path
	if err != nil {
		return "", fmt.Errorf("install the packages mariadb-server-core and mariadb-client-core, or set $%s: %w", p.Env, exec.ErrNotFound)
	}
	return path, nil
}

// A Server is for tests and benchmarks. It has one user, and the default settings but for its size.
type Server struct {
	program, dir      string
	options           []string
	address, password string
	process           *process.Process
}

// Start returns once the server answers. If that isn't installed, the error is exec.ErrNotFound.
func (p Product) Start(ctx context.Context) (_ *Server, err error) {
	s := &Server{password: rand.Text()}
	if s.program, err = p.findProgram(); err != nil {
		return nil, err
	}
	addresses, err := process.FreeAddresses(1)
	if err != nil {
		return nil, err
	}
	s.address = addresses[0]
	if s.dir, err = os.MkdirTemp("", "waybill-mysql-"); err != nil { // a test's own has too long a name for a socket
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()

	s.options = []string{"--no-defaults", "--datadir=" + filepath.Join(s.dir, "data"), "--tmpdir=" + s.dir, "--skip-name-resolve"}
	if os.Geteuid() == 0 {
		s.options = append(s.options, "--user=root")
	}
	install := []string{"mariadb-install-db", "--skip-test-db"}
	if p == MySQL {
		install = []string{s.program, "--initialize-insecure"}
		s.options = append(s.options, "--mysqlx=OFF", "--performance-schema=OFF")
	}
	if out, err := exec.CommandContext(ctx, install[0], slices.Concat(s.options, install[1:])...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", install[0], err, out)
	}
	users := fmt.Appendf(nil, "DROP USER IF EXISTS root@localhost;\nCREATE USER IF NOT EXISTS waybill IDENTIFIED BY '%s';\n"+
		"GRANT ALL ON *.* TO waybill WITH GRANT OPTION;\n", s.password)
	if err := os.WriteFile(filepath.Join(s.dir, "users.sql"), users, 0o600); err != nil {
		return nil, err
	}
	return s, s.Resume(ctx)
}

// Resume starts the server again after Stop.
func (s *Server) Resume(ctx context.Context) (err error) {
	host, port, _ := net.SplitHostPort(s.address) // it came from a listener
	cmd := exec.Command(s.program, slices.Concat(s.options, []string{
		"--bind-address=" + host, "--port=" + port, "--socket=" + filepath.Join(s.dir, "socket"),
		"--init-file=" + filepath.Join(s.dir, "users.sql"), "--max-connections=500",
	})...)
	if s.process, err = process.Start(cmd, filepath.Join(s.dir, "server.log")); err != nil {
		return err
	}
	return s.process.Await(ctx, func(ctx context.Context) error { return execute(ctx, s.Source(), "DO 0") })
}

// Stop ends the server as a crash would.
func (s *Server) Stop() {
	if s.process != nil {
		s.process.Kill()
		s.process = nil
	}
}

// Close stops the server and deletes its data.
func (s *Server) Close() {
	s.Stop()
	os.RemoveAll(s.dir)
}

// Source is the data source name for go-sql-driver/mysql. It names no database.
func (s *Server) Source() string { return "waybill:" + s.password + "@tcp(" + s.address + ")/" }
