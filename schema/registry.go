package schema

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/internal/secret"
	"github.com/waybill-go/waybill/schema/internal/codec"
)

// Config is the settings of a Registry. Only URL is required.
type Config struct {
	// URL is the registry's address, or several with commas between them, which are tried in turn.
	// A user and password in it are a basic login.
	URL string
	// Username and Password are a basic login.
	Username, Password string
	// Token, if set, returns the bearer token for each request. Its error counts as an outage,
	// unless it wraps broker.ErrAuth.
	Token func(context.Context) (string, error)
	// Headers go on every request.
	Headers map[string]string
	// TLS is for https. Default: the system's roots.
	TLS *tls.Config
	// Timeout limits one request, and is how long a send waits out an outage. Default 10 s.
	Timeout time.Duration

	// Keys says that keys have schemas too. It is off by default, since a binary key can look like a frame.
	Keys bool
}

// LogValue implements slog.LogValuer, and leaves out secrets.
func (c Config) LogValue() slog.Value {
	c.URL = secret.Redact(c.URL)
	return secret.Fields(c, "Headers")
}

// Format prints what LogValue gives.
func (c Config) Format(w fmt.State, _ rune) { secret.Format(w, c) }

// A Registry is a client of a schema registry, with a cache of the schemas that it has met.
// It registers nothing unless Register is called. It is safe for concurrent use.
type Registry struct {
	cfg      Config
	client   *client
	schemas  *cache[schemaID, *compiled]
	versions *cache[version, registered]
	checks   *cache[int32, struct{}] // so that many unknown ids share a request
	newest   *atomic.Int32           // the highest id that has been loaded
	stop     context.CancelFunc
}

// Open checks cfg. It makes no request, so a registry that is down keeps no program from starting.
func Open(cfg Config) (*Registry, error) {
	if cfg.Timeout < 0 {
		return nil, errors.New("schema registry: the time-out is negative")
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, 10*time.Second)
	c, err := newClient(cfg)
	if err != nil {
		return nil, fmt.Errorf("schema registry: %w", err)
	}
	lifetime, stop := context.WithCancel(context.Background())
	r := &Registry{cfg: cfg, client: c, newest: new(atomic.Int32), stop: stop}
	r.schemas, r.versions = newCache(lifetime, r.loadChecked), newCache(lifetime, c.version)
	r.checks = newCache(lifetime, c.checkHas)
	return r, nil
}

// Close ends the requests and the connections. Known schemas keep working, and others fail with broker.ErrClosed.
func (r *Registry) Close() {
	r.stop()
	r.client.http.CloseIdleConnections()
}

// LogValue implements slog.LogValuer, and leaves out secrets.
func (r *Registry) LogValue() slog.Value { return r.cfg.LogValue() }

// Format prints what LogValue gives.
func (r *Registry) Format(w fmt.State, _ rune) { secret.Format(w, r) }

// A Format is a kind of schema.
type Format string

// The formats.
const (
	Avro       Format = codec.Avro
	Protobuf   Format = codec.Protobuf
	JSONSchema Format = codec.JSON
)

// A Source is a schema as the registry stores it.
type Source struct {
	// Format defaults to Avro.
	Format     Format      `json:"schemaType,omitempty"`
	Text       string      `json:"schema"`
	References []Reference `json:"references,omitempty"`
}

// A Reference is a registered schema that another one uses.
type Reference struct {
	// Name is an Avro type's full name, a Protobuf import's path, or a JSON Schema's $ref.
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// Register adds a schema to a subject, unless it is there already, and returns its id. The
// registry refuses one that breaks the subject's compatibility rule.
func (r *Registry) Register(ctx context.Context, subject string, s Source) (id int, err error) {
	var reply registered
	path, err := subjectPath(subject)
	if err == nil {
		err = r.client.do(ctx, http.MethodPost, path, s, &reply)
	}
	if err != nil {
		return 0, fmt.Errorf("register a schema under %q: %w", subject, err)
	}
	return reply.ID, nil
}
