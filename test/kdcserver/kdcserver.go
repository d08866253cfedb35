// Package kdcserver runs MIT Kerberos's KDC on loopback, with all its files in one folder.
package kdcserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/waybill-go/waybill/test/process"
)

// Missing returns an error unless the programs are installed.
func Missing() error {
	for _, name := range []string{"krb5kdc", "kdb5_util", "kadmin.local", "kinit"} {
		if program(name) == "" {
			return fmt.Errorf("%s is not installed: it is in Debian's krb5-kdc, krb5-admin-server or krb5-user", name)
		}
	}
	return nil
}

func program(name string) string {
	onPath, _ := exec.LookPath(name)
	inSbin, _ := exec.LookPath("/usr/sbin/" + name)
	return cmp.Or(onPath, inSbin)
}

// A Server is the KDC of one realm.
type Server struct {
	Realm, Address string
	Conf           string // the path of a krb5.conf for its clients

	dir     string
	process *process.Process
}

// ClientConf returns the text of a krb5.conf for a KDC at address. It turns off every use of DNS.
func ClientConf(realm, address string) string {
	return fmt.Sprintf(`[libdefaults]
	default_realm = %[1]s
	dns_lookup_kdc = false
	dns_lookup_realm = false
	dns_canonicalize_hostname = false
	rdns = false
	udp_preference_limit = 1
[realms]
	%[1]s = {
		kdc = %[2]s
	}
`, realm, address)
}

const profile = `[kdcdefaults]
	kdc_listen = %[2]s
	kdc_tcp_listen = %[2]s
[realms]
	%[1]s = {
		database_name = %[3]s/principals
		key_stash_file = %[3]s/stash
		max_renewable_life = 1d
	}
[logging]
	default = STDERR
`

// Start creates the realm in dir, and returns once its KDC listens.
func Start(ctx context.Context, dir, realm string) (*Server, error) {
	addresses, err := process.FreeAddresses(1)
	if err != nil {
		return nil, err
	}
	s := &Server{Realm: realm, Address: addresses[0], Conf: filepath.Join(dir, "krb5.conf"), dir: dir}
	err = errors.Join(
		os.WriteFile(s.Conf, []byte(ClientConf(realm, s.Address)), 0o600),
		os.WriteFile(filepath.Join(dir, "kdc.conf"), fmt.Appendf(nil, profile, realm, s.Address, dir), 0o600),
	)
	if err != nil {
		return nil, err
	}
	if err := s.run("kdb5_util", "create", "-s", "-P", rand.Text()); err != nil {
		return nil, err
	}
	s.process, err = process.Start(s.command("krb5kdc", "-n"), filepath.Join(dir, "kdc.log"))
	if err != nil {
		return nil, err
	}
	return s, s.process.Await(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// Admin runs a command of kadmin, such as addprinc or ktadd.
func (s *Server) Admin(args ...string) error { return s.run("kadmin.local", args...) }

// Kinit runs kinit.
func (s *Server) Kinit(args ...string) error { return s.run("kinit", args...) }

// Kill ends the KDC.
func (s *Server) Kill() { s.process.Kill() }

func (s *Server) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(program(name), args...)
	cmd.Env = append(os.Environ(),
		"KRB5_CONFIG="+s.Conf, "KRB5_KDC_PROFILE="+filepath.Join(s.dir, "kdc.conf"), "KRB5CCNAME=FILE:"+filepath.Join(s.dir, "cache"))
	return cmd
}

func (s *Server) run(name string, args ...string) error {
	if out, err := s.command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, out)
	}
	return nil
}
