// Package urlconfig reads the settings in a broker URL, so that those which
// backends share are spelled alike.
package urlconfig

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-go/waybill/internal/lines"
)

// Settings reads a URL's query values by name. It collects the mistakes, and Err returns them all at once.
type Settings struct {
	user   *url.Userinfo
	values url.Values
	known  map[string]bool
	errs   []error
}

// Of returns the settings of u.
func Of(u *url.URL) *Settings {
	return &Settings{user: u.User, values: u.Query(), known: map[string]bool{}}
}

// String returns a setting, or "".
func (s *Settings) String(name string) string {
	s.known[name] = true
	return s.values.Get(name)
}

// Int returns a whole number, or 0.
func (s *Settings) Int(name string) int {
	return parse(s, name, "a whole number", strconv.Atoi)
}

// Bool returns a boolean setting, or false.
func (s *Settings) Bool(name string) bool {
	return parse(s, name, "true or false", strconv.ParseBool)
}

// Duration returns a duration, or 0.
func (s *Settings) Duration(name string) time.Duration {
	return parse(s, name, "a duration such as 500ms", time.ParseDuration)
}

func parse[T any](s *Settings, name, want string, read func(string) (T, error)) (value T) {
	text := s.String(name)
	if !s.values.Has(name) {
		return value
	}
	value, err := read(text)
	if err != nil {
		s.Fail("%s=%q: want %s", name, text, want)
	}
	return value
}

// User returns the URL's user, or else $WAYBILL_USER.
func (s *Settings) User() string {
	return cmp.Or(s.user.Username(), os.Getenv("WAYBILL_USER"))
}

// Password returns the URL's password, or else the variable that password_env
// names, by default $WAYBILL_PASSWORD.
func (s *Settings) Password() string {
	password, _ := s.user.Password()
	return cmp.Or(password, s.env("password_env", "WAYBILL_PASSWORD"))
}

// Token returns the token setting, or else the variable that token_env names,
// by default $WAYBILL_TOKEN.
func (s *Settings) Token() string {
	return cmp.Or(s.String("token"), s.env("token_env", "WAYBILL_TOKEN"))
}

func (s *Settings) env(setting, standard string) string {
	name := s.String(setting)
	value := os.Getenv(cmp.Or(name, standard))
	if name != "" && value == "" {
		s.Fail("%s: the variable that it names is not set", setting) // the name may be the secret itself
	}
	return value
}

// TLS returns the TLS settings, or nil without TLS. Any tls_ setting turns it
// on. declined is whether the URL says tls=false.
func (s *Settings) TLS() (config *tls.Config, declined bool) {
	ca, cert, key, name := s.String("tls_ca"), s.String("tls_cert"), s.String("tls_key"), s.String("tls_server_name")
	on, implied := s.Bool("tls"), ca+cert+key+name != ""
	declined = s.values.Has("tls") && !on
	if declined && implied {
		s.Fail("tls=false contradicts the tls_ settings")
	}
	if !on && !implied {
		return nil, declined
	}
	config = &tls.Config{ServerName: name}
	if ca != "" {
		config.RootCAs = x509.NewCertPool()
		if pem, err := lines.ReadFile(ca); err != nil {
			s.Fail("tls_ca: %w", err)
		} else if !config.RootCAs.AppendCertsFromPEM(pem) {
			s.Fail("tls_ca: %s holds no PEM certificate", ca)
		}
	}
	if cert != "" || key != "" {
		certPEM, certErr := ReadSecret(cert)
		keyPEM, keyErr := ReadSecret(cmp.Or(key, cert))
		pair, err := tls.X509KeyPair(certPEM, keyPEM)
		switch {
		case certErr != nil:
			s.Fail("tls_cert: %w", certErr)
		case keyErr != nil:
			s.Fail("tls_key: %w", keyErr)
		case err != nil:
			s.Fail("tls_cert and tls_key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, false
}

// ReadSecret reads a file. Its error leaves out the path, because people put the secret itself there by
// mistake.
func ReadSecret(path string) ([]byte, error) {
	text, err := lines.ReadFile(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("%s the file that it names: %w", failure.Op, failure.Err)
	}
	return text, err
}

// Fail records a mistake.
func (s *Settings) Fail(format string, args ...any) {
	s.errs = append(s.errs, fmt.Errorf(format, args...))
}

// Err reports every mistake. A setting in the URL that was never read counts as unknown.
func (s *Settings) Err() error {
	for _, name := range slices.Sorted(maps.Keys(s.values)) {
		if !s.known[name] {
			s.Fail("unknown setting %q (known: %s)", name, strings.Join(slices.Sorted(maps.Keys(s.known)), ", "))
		} else if len(s.values[name]) > 1 {
			s.Fail("%s is given more than once", name)
		}
	}
	if len(s.errs) == 0 {
		return nil
	}
	return fmt.Errorf("broker URL: %w", errors.Join(s.errs...))
}
