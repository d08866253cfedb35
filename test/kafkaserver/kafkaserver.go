// Package kafkaserver runs Apache Kafka on loopback, from the jars that pom.xml names.
package kafkaserver

import (
	"context"
	_ "embed"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/test/certs"
	"github.com/waybill-go/waybill/test/process"
)

// LibsEnv is the variable that names the folder with the jars.
const LibsEnv = "WAYBILL_TEST_KAFKA_LIBS"

// The account that the login listener knows, for PLAIN and SCRAM.
const (
	User     = "orders"
	Password = "test-only"
)

//go:embed server.properties
var properties string

// A Server is one node that is both broker and controller.
type Server struct {
	// The addresses of the listeners: no security, TLS with a client certificate, and SASL over TLS.
	Open, Mutual, Login, Controller string
	Certs                           certs.Files
	Dir                             string

	flags   []string // for the JVM
	process *process.Process
}

// Start formats dir and returns once the server answers. settings are further lines for its properties.
func Start(ctx context.Context, dir string, settings ...string) (*Server, error) {
	return start(ctx, dir, nil, settings)
}

// KerberosService is the principal, without its realm, of a server from StartWithKerberos.
const KerberosService = "kafka/127.0.0.1"

// StartWithKerberos is Start for a server whose SASL listener takes only GSSAPI. keytab has the keys of
// KerberosService, in the default realm of krb5Conf.
func StartWithKerberos(ctx context.Context, dir, krb5Conf, keytab string, settings ...string) (*Server, error) {
	return start(ctx, dir, []string{"-Djava.security.krb5.conf=" + krb5Conf, "-XX:TieredStopAtLevel=1"}, append([]string{
		"sasl.enabled.mechanisms=GSSAPI",
		"sasl.kerberos.service.name=kafka",
		fmt.Sprintf("listener.name.login.gssapi.sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required "+
			"isInitiator=false useKeyTab=true storeKey=true keyTab=%q principal=%q;", filepath.ToSlash(keytab), KerberosService),
	}, settings...))
}

func start(ctx context.Context, dir string, flags, settings []string) (*Server, error) {
	a, err := process.FreeAddresses(4)
	if err != nil {
		return nil, err
	}
	s := &Server{Open: a[0], Mutual: a[1], Login: a[2], Controller: a[3], Dir: filepath.ToSlash(dir), flags: flags}
	if s.Certs, err = certs.Write(dir); err != nil {
		return nil, err
	}
	account := fmt.Sprintf("=[name=%s,password=%s]", User, Password)
	err = format(s.Dir, properties+strings.Join(settings, "\n"), struct {
		*Server
		User, Password string
	}{s, User, Password}, "--add-scram", "SCRAM-SHA-256"+account, "--add-scram", "SCRAM-SHA-512"+account)
	if err != nil {
		return nil, err
	}
	return s, s.Resume(ctx)
}

// Resume starts the server again after Kill.
func (s *Server) Resume(ctx context.Context) (err error) {
	s.process, err = serve(ctx, s.Dir, s.Open, append([]string{"-Xmx1g"}, s.flags...), func(ctx context.Context, client *kgo.Client) error {
		// This also has the offsets topic made, which the first group would wait for.
		return kadm.NewClient(client).FindGroupCoordinators(ctx, "ready").Error()
	})
	return err
}

// Kill ends the server without warning.
func (s *Server) Kill() { s.process.Kill() }

// URL leads to the open listener.
func (s *Server) URL() string { return "kafka://" + s.Open }

// MutualURL leads to the listener that wants a client certificate, and has one.
func (s *Server) MutualURL() string {
	return "kafka://" + s.Mutual + "?" + url.Values{
		"tls_ca": {s.Certs.CA}, "tls_cert": {s.Certs.Client.Cert}, "tls_key": {s.Certs.Client.Key},
	}.Encode()
}

// LoginURL leads to the SASL listener. It has no mechanism or credentials.
func (s *Server) LoginURL() string {
	return "kafka://" + s.Login + "?" + url.Values{"tls_ca": {s.Certs.CA}}.Encode()
}
