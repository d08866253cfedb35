package pgserver

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/waybill-go/waybill/test/process"
)

// FindPooler returns the path of PgBouncer, which Debian keeps off a user's path.
func FindPooler() (string, error) {
	if path, err := exec.LookPath("/usr/sbin/pgbouncer"); err == nil {
		return path, nil
	}
	return exec.LookPath("pgbouncer")
}

const poolerSettings = `[databases]
* = host=%s port=%d user=%s password=%s connect_query='SET search_path TO %s'
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 1
`

// StartPooler puts PgBouncer, in transaction mode and with one connection, in front of the schema at serverURL.
func StartPooler(ctx context.Context, program, serverURL string) (poolerURL string, stop func(), err error) {
	server, err := pgconn.ParseConfig(serverURL)
	if err != nil {
		return "", nil, err
	}
	addresses, err := process.FreeAddresses(1)
	if err != nil {
		return "", nil, err
	}
	dir, err := os.MkdirTemp("", "waybill-pooler-")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(dir)                          // it has read its settings by then
	host, port, _ := net.SplitHostPort(addresses[0]) // it came from a listener
	settings := filepath.Join(dir, "pgbouncer.ini")
	text := fmt.Appendf(nil, poolerSettings, server.Host, server.Port, server.User, server.Password, server.RuntimeParams["search_path"], host, port)
	if err := os.WriteFile(settings, text, 0o600); err != nil {
		return "", nil, err
	}
	cmd := exec.Command(program, settings)
	cmd.Dir = dir
	if cmd.SysProcAttr, err = runAsPostgres(dir, settings); err != nil {
		return "", nil, err
	}
	pooler, err := process.Start(cmd, filepath.Join(dir, "pooler.log"))
	if err != nil {
		return "", nil, err
	}
	poolerURL = (&url.URL{Scheme: "postgres", User: url.User(server.User), Host: addresses[0], Path: server.Database, RawQuery: "sslmode=disable"}).String()
	return poolerURL, pooler.Kill, pooler.Await(ctx, connectCheck(poolerURL))
}
