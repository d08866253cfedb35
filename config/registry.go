package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config/internal/keynames"
	"github.com/waybill-go/waybill/internal/schemahook"
	"github.com/waybill-go/waybill/kafka"
)

// A Registry is a schema registry that keys describe.
type Registry struct {
	// Client is a *schema.Registry. All that come from one Properties with the same settings share a
	// cache and connections, so don't close it while another is in use. It needs no closing.
	Client broker.Registry
	// Settings is the report on the lines that it was read from.
	Settings []Setting
}

// Registry returns the registry of schema.registry.url with its login, or nil if the group has none. It does so
// even if no serializer uses it, so that a program can choose a subject itself. The error is [Mistakes].
func (p *Producer) Registry() (*Registry, error) {
	if p.registry == nil {
		return nil, nil
	}
	return p.registry()
}

// Registry returns a registry from the given keys alone, for a broker that no config group describes. It shares
// its client with p's groups that have the same settings. The error is [Mistakes].
func (p *Properties) Registry(settings ...Override) (*Registry, error) {
	r := newKeyReader(consumerRole)
	r.registry.owner = cmp.Or(p, &Properties{})
	for _, o := range settings {
		r.add(o.line())
	}
	if !r.has(keynames.RegistryURL) {
		return nil, Mistakes{{Reason: "the schema registry has no URL"}}
	}
	return r.finishRegistry(r.openRegistry(keynames.RegistryURL, kafka.SASL{}))
}

// HasRegistry reports whether a group, or Global for "", has a schema.registry.url for either role.
func (p *Properties) HasRegistry(group string) bool {
	has := func(forRole role) bool {
		r, err := p.keyReader(group, forRole, nil)
		return err == nil && r.has(keynames.RegistryURL)
	}
	return has(producerRole) || has(consumerRole)
}

// registryState is what a keyReader knows of the schema registry.
type registryState struct {
	owner  *Properties
	client broker.Registry
	opened bool     // the client's keys have been read
	format []string // those that the role's own serializers or deserializers name
	unused string   // why the registry isn't opened
}

// producerRegistry returns the function behind Producer.Registry. A producer without a serializer has left the
// registry's keys unread, since their mistakes must not stop it, so the group is read again.
func (p *Properties) producerRegistry(r *keyReader, settings []Setting, overrides []Override) func() (*Registry, error) {
	group, client, overrides := r.group, r.registry.client, slices.Clone(overrides)
	if !r.has(keynames.RegistryURL) {
		return nil
	}
	return func() (*Registry, error) {
		if client != nil {
			return &Registry{client, slices.Clone(settings)}, nil
		}
		r, err := p.keyReader(group, producerRole, overrides)
		if err != nil {
			return nil, err
		}
		return r.finishRegistry(r.openRegistry(keynames.RegistryURL, r.producer().Kafka.SASL))
	}
}

func (r *keyReader) finishRegistry(client broker.Registry) (*Registry, error) {
	settings, err := r.finish()
	if err != nil {
		return nil, err
	}
	return &Registry{client, settings}, nil
}

// openRegistry reads the keys of the registry's client, for the key wantedBy. It returns nil after an error.
func (r *keyReader) openRegistry(wantedBy string, sasl kafka.SASL) broker.Registry {
	r.registry.opened = true
	before := len(r.errs)
	c := &registryClient{Config: schemahook.Config{URL: r.text(keynames.RegistryURL, nil), Headers: map[string]string{}}}
	if !r.has(keynames.RegistryURL) {
		r.fail(wantedBy, "it needs %s", keynames.RegistryURL)
	} else if schemahook.Schema == nil {
		r.fail(wantedBy, "%v", schemahook.ErrNotLinked)
	}
	c.Timeout = r.registryTimeout()
	r.registryTLS(c)
	r.registryHeaders(c)
	r.basicLogin(c, sasl)
	r.bearerLogin(c, sasl)
	r.refuseMovingCredentials(keynames.RegistryURL, c.credentials...)
	if len(r.errs) > before || schemahook.Schema == nil {
		return nil
	}
	client, err := r.registry.owner.sharedRegistry(c)
	if err != nil {
		r.fail(keynames.RegistryURL, "%v", err)
	}
	r.registry.client = client
	return client
}

// A registryClient is the settings of a client, while they are read.
type registryClient struct {
	schemahook.Config
	madeFrom    []map[string]string // the values behind TLS and Token, which can't be compared
	credentials []string            // the keys whose values go to the registry
}

// registriesMu guards the registries of every Properties, which can't hold a lock since it is printed by value.
var registriesMu sync.Mutex

// sharedRegistry returns the file's client with those settings.
func (p *Properties) sharedRegistry(c *registryClient) (broker.Registry, error) {
	id := fmt.Sprintf("%q", []any{c.URL, c.Username, c.Password, c.Headers, c.Timeout, c.madeFrom})
	registriesMu.Lock()
	defer registriesMu.Unlock()
	if client := p.registries[id]; client != nil {
		return client, nil
	}
	client, err := schemahook.Schema.Open(c.Config)
	if err != nil {
		return nil, err
	}
	if p.registries == nil {
		p.registries = map[string]broker.Registry{}
	}
	p.registries[id] = client
	return client, nil
}

// registryTimeout returns the limit for a whole request: Python's one time-out, or the sum of Java's two.
func (r *keyReader) registryTimeout() (sum time.Duration) {
	const half, longest = 5 * time.Second, time.Hour
	if r.has(registryTimeoutKey) {
		r.exclusive(registryTimeoutKey, connectTimeoutKey)
		r.exclusive(registryTimeoutKey, readTimeoutKey)
		return time.Duration(r.number(registryTimeoutKey, nil, 1, int(longest/time.Second))) * time.Second
	}
	for _, key := range []string{connectTimeoutKey, readTimeoutKey} {
		if r.is(key, "0") { // Java's "no limit"
			r.note(key, "a request still ends after an hour")
			return longest
		}
	}
	for _, key := range []string{connectTimeoutKey, readTimeoutKey} {
		sum += cmp.Or(r.millis(key, half, time.Millisecond, longest), half)
	}
	return sum
}

// registryTLS reads schema.registry.ssl.*. As in Confluent's clients, the broker's stores don't count.
func (r *keyReader) registryTLS(c *registryClient) {
	names := map[string]string{}
	for _, key := range tlsKeys {
		if r.entries[keynames.RegistryPrefix+key] != nil {
			names[key] = keynames.RegistryPrefix + key
		}
	}
	if len(names) == 0 || !strings.Contains(strings.ToLower(c.URL), "https://") {
		return
	}
	c.madeFrom = append(c.madeFrom, r.renamed(names, func(inner *keyReader) { c.TLS = inner.tls() }))
	for _, key := range credentialKeys {
		if names[key] != "" {
			c.credentials = append(c.credentials, names[key])
		}
	}
	if c.TLS.InsecureSkipVerify && c.TLS.VerifyConnection == nil {
		r.note(names["enable.ssl.certificate.verification"], "anyone can pose as the registry")
	}
}

// renamed lets the code for a broker's keys read the registry's. names gives the registry's key for each of
// the broker's. It returns the values that were read.
func (r *keyReader) renamed(names map[string]string, read func(inner *keyReader)) map[string]string {
	inner := newKeyReader(r.role)
	inner.file, inner.group, inner.env = r.file, r.group, r.env
	for name, key := range names {
		if e := r.entries[key]; e != nil {
			inner.entries[name] = e
		}
	}
	read(inner)
	r.env, r.errs = inner.env, append(r.errs, inner.errs...)
	return inner.securityValues()
}

// keysWith returns, sorted, the keys that start with prefix and have a value.
func (r *keyReader) keysWith(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.entries)), func(key string) bool { return !strings.HasPrefix(key, prefix) || !r.has(key) })
}
