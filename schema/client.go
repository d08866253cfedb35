package schema

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/secret"
)

// maxReplyBytes is well above the 1 MB that Confluent's registry takes for a schema.
const maxReplyBytes = 8 << 20

// A client makes the requests, and tells an outage from an answer.
type client struct {
	cfg     Config
	http    *http.Client
	servers []server
	current atomic.Int32 // the server that answered last
}

type server struct {
	base  string // has no secret
	login *url.Userinfo
}

func newClient(cfg Config) (*client, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: cfg.TLS.Clone(), IdleConnTimeout: cfg.Timeout, MaxIdleConnsPerHost: 32}
	// A redirect would take the login to a server that the user hasn't named.
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	cfg.Headers = maps.Clone(cfg.Headers)
	c := &client{cfg: cfg, http: &http.Client{Transport: transport, Timeout: cfg.Timeout, CheckRedirect: noRedirect}}
	for address := range strings.SplitSeq(cfg.URL, ",") {
		u, err := url.Parse(strings.TrimSpace(address))
		// A password with an unescaped character ends up in the host, the path or the query, so quote nothing.
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery+u.Fragment != "" || strings.Contains(u.Path, "@") {
			return nil, errors.New("the URL must be http://host:port or https://host:port, with an optional path, and any password in it percent-encoded")
		}
		s := server{login: u.User}
		if cfg.Username+cfg.Password != "" {
			s.login = url.UserPassword(cfg.Username, cfg.Password)
		}
		switch {
		case u.User != nil && cfg.Username+cfg.Password != "":
			return nil, errors.New("a login is given both in the URL and beside it")
		case s.login != nil && cfg.Token != nil:
			return nil, errors.New("a basic login and a bearer token exclude each other")
		case cfg.TLS != nil && u.Scheme == "http":
			return nil, errors.New("TLS settings are given, but the URL is not https")
		}
		u.User = nil
		s.base = strings.TrimSuffix(u.String(), "/")
		c.servers = append(c.servers, s)
	}
	return c, nil
}

// do tries each server until one answers.
func (c *client) do(ctx context.Context, method, path string, body, reply any) (err error) {
	first := int(c.current.Load())
	for n := range c.servers {
		i := (first + n) % len(c.servers)
		err = c.ask(ctx, c.servers[i], method, path, body, reply)
		if c.cfg.Token != nil && errors.Is(err, broker.ErrAuth) { // the token may have expired on its way
			err = c.ask(ctx, c.servers[i], method, path, body, reply)
		}
		if err != nil {
			err = fmt.Errorf("schema registry %s: %w", c.servers[i].base, err)
		}
		if ctx.Err() != nil && err != nil {
			return ctx.Err()
		}
		if !errors.Is(err, broker.ErrUnavailable) {
			c.current.Store(int32(i))
			break
		}
	}
	return err
}

func (c *client) ask(ctx context.Context, s server, method, path string, body, reply any) error {
	request, err := c.newRequest(ctx, s, method, path, body)
	if err != nil {
		return err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return connectionError(errors.Unwrap(err))
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	switch {
	case err != nil:
		return connectionError(err)
	case response.StatusCode != http.StatusOK:
		if _, login, _ := strings.Cut(request.Header.Get("Authorization"), " "); login != "" { // a gateway may echo it
			text = bytes.ReplaceAll(text, []byte(login), []byte(secret.Hidden))
		}
		return statusError(response.StatusCode, text)
	case len(text) > maxReplyBytes:
		return fmt.Errorf("the reply has over %d MiB", maxReplyBytes>>20)
	case json.Unmarshal(text, reply) != nil:
		return errNoRegistry
	}
	return nil
}

func (c *client) newRequest(ctx context.Context, s server, method, path string, body any) (*http.Request, error) {
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, s.base+path, &content)
	if err != nil {
		return nil, err
	}
	const mediaType = "application/vnd.schemaregistry.v1+json"
	request.Header.Set("Accept", mediaType+", application/json")
	request.Header.Set("Content-Type", mediaType)
	for name, value := range c.cfg.Headers {
		request.Header.Set(name, value)
	}
	if s.login != nil {
		password, _ := s.login.Password()
		request.SetBasicAuth(s.login.Username(), password)
	}
	if c.cfg.Token == nil {
		return request, nil
	}
	limited, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
	defer cancel()
	token, err := c.cfg.Token(limited)
	if errors.Is(err, broker.ErrAuth) {
		return nil, err
	} else if err != nil {
		return nil, outage("no token: " + err.Error())
	}
	request.Header.Set("Authorization", "Bearer "+token)
	return request, nil
}

// An outage is broker.ErrUnavailable, without that one's text, which names the broker. It doesn't
// wrap its cause, or a caller would take our time-out for that of its own context.
type outage string

func (o outage) Error() string      { return "unavailable: " + string(o) }
func (outage) Is(target error) bool { return target == broker.ErrUnavailable }

// errNoRegistry is an outage, since a proxy answers so while the registry restarts.
const errNoRegistry = outage("the reply isn't a schema registry's; check the URL's path")

func connectionError(err error) error {
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if op, ok := errors.AsType[*net.OpError](err); distrusted || ok && op.Op == "remote error" && strings.Contains(op.Err.Error(), "certificate") {
		return fmt.Errorf("%w: %w", broker.ErrAuth, err)
	}
	return outage(err.Error())
}

func statusError(status int, body []byte) error {
	var reply struct {
		Code    int    `json:"error_code"`
		Message string `json:"message"`
	}
	_ = json.Unmarshal(body, &reply) // a proxy's page has neither
	detail := fmt.Sprintf("HTTP %d: %.500q", status, cmp.Or(reply.Message, http.StatusText(status)))
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%w: %s", broker.ErrAuth, detail)
	// Only the registry's own codes count. Any server says 404, and every message would then be taken for bad.
	case status == http.StatusNotFound && reply.Code >= 40401 && reply.Code <= 40403:
		return broker.ErrUnknownSchema
	case status == http.StatusConflict || status == http.StatusUnprocessableEntity:
		return errors.New(detail)
	case status == http.StatusNotFound:
		return errNoRegistry
	}
	return outage(detail)
}
