package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// An Opener connects to the broker that u names. u.Host can hold several
// addresses, with commas between them.
type Opener func(ctx context.Context, u *url.URL) (Broker, error)

var (
	openersMu sync.Mutex
	openers   = map[string]Opener{}
)

// Register makes a backend available to Open. Backends call it from init. It
// panics if the scheme is taken.
func Register(scheme string, open Opener) {
	openersMu.Lock()
	defer openersMu.Unlock()
	if openers[scheme] != nil {
		panic("broker: scheme registered twice: " + scheme)
	}
	openers[scheme] = open
}

// Schemes returns the sorted schemes of the imported backends.
func Schemes() []string {
	openersMu.Lock()
	defer openersMu.Unlock()
	return slices.Sorted(maps.Keys(openers))
}

// Open connects to the broker at a URL such as "kafka://h1:9092,h2:9092". The
// scheme picks the backend, whose package the program must import. ctx bounds
// the connecting only.
func Open(ctx context.Context, rawURL string) (Broker, error) {
	u, err := ParseURL(rawURL)
	if err != nil {
		return nil, err
	}
	openersMu.Lock()
	open := openers[u.Scheme]
	openersMu.Unlock()
	if open == nil {
		return nil, fmt.Errorf("broker URL: unknown scheme %q (imported backends: %v)", u.Scheme, Schemes())
	}
	return open(ctx, u)
}

var (
	urlParts = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]*://(?:[^/?#]*@)?)([^/?#@]*)([^@#]*)$`)
	hostPort = regexp.MustCompile(`^(\[[0-9a-fA-F:.]+(%\w+)?\]|[\w.-]+)(:\d{1,5})?$`)
)

// ParseURL is url.Parse for broker URLs: it takes a list of hosts, and its
// errors never quote the URL, which may hold a password.
func ParseURL(rawURL string) (*url.URL, error) {
	malformed := errors.New("broker URL: want scheme://[user:password@]host[:port][,host...][?setting=value], " +
		"with special characters percent-encoded")
	parts := urlParts.FindStringSubmatch(strings.TrimSpace(rawURL))
	if parts == nil {
		return nil, malformed
	}
	front, hosts, back := parts[1], parts[2], parts[3]
	for host := range strings.SplitSeq(hosts, ",") {
		if !hostPort.MatchString(host) {
			return nil, malformed
		}
	}
	u, err := url.Parse(front + "host" + back)
	if err != nil {
		return nil, malformed
	}
	// u.Query would drop a pair that it can't read, and that may be the one that turns TLS on.
	settings, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, malformed
	}
	if err := checkSecrets(u.Path, settings); err != nil {
		return nil, fmt.Errorf("broker URL: %w", err)
	}
	u.Host = hosts
	return u, nil
}

var (
	secretSetting = regexp.MustCompile(`(?i)(^|[^a-z])(password|token)(_env|_file)?\s*=`)
	variableName  = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)
)

// checkSecrets refuses a secret that has slipped into a part of the URL which errors and reports quote.
func checkSecrets(path string, settings url.Values) error {
	quoted := []string{path}
	for name, values := range settings {
		quoted = append(quoted, strings.Replace(name, ":", "=", 1))
		for _, value := range values {
			_, set := os.LookupEnv(value)
			if (name == "password_env" || name == "token_env") && value != "" && !set && !variableName.MatchString(value) {
				return fmt.Errorf("%s takes the name of an environment variable that is set, and not the secret itself", name)
			}
			if name != "token" {
				quoted = append(quoted, value)
			}
		}
	}
	if slices.ContainsFunc(quoted, secretSetting.MatchString) {
		return errors.New("a password or token is out of place: write settings as ?name=value&name=value")
	}
	return nil
}
