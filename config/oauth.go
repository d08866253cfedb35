package config

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config/internal/conftext"
	"github.com/waybill-go/waybill/config/internal/keynames"
	"github.com/waybill-go/waybill/internal/wait"
)

// tokens returns the source of bearer tokens: a file, or an OAuth server.
func (r *reader) tokens(options map[string]string) func(context.Context) (string, error) {
	value := func(key, option string) string { return strings.TrimSpace(r.either(key, options, option)) }
	id, secret, scope := value(keynames.ClientID, "clientId"), value(keynames.ClientSecret, "clientSecret"), value(scopeKey, "scope")
	endpoint, err := url.Parse(r.text(tokenURLKey, nil))
	switch {
	case err == nil && endpoint.Scheme == "file" && endpoint.Path != "":
		return func(context.Context) (string, error) {
			text, err := conftext.Read(endpoint.Path)
			return strings.TrimSpace(text), err
		}
	case err != nil || endpoint.Scheme != "https" && endpoint.Scheme != "http":
		r.fail(tokenURLKey, "OAUTHBEARER needs an https, http or file URL to get tokens from")
		return nil
	case id == "" || secret == "":
		r.missing(tokenURLKey, options, "clientId", "clientSecret", "keys of their own")
	}
	// Against RFC 6749, Java and librdkafka send all three as they are written.
	if r.flag(urlEncodeKey, false) {
		id, secret = url.QueryEscape(id), url.QueryEscape(secret)
	} else if decoded, err := url.QueryUnescape(scope); err == nil {
		scope = decoded // the library encodes it again
	}
	// It keeps no connection, which would outlive the broker's Close.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if endpoint.Scheme == "https" {
		transport.TLSClientConfig = r.tokenTLS(options)
	}
	client := &oauthClient{
		lock:   wait.NewMutex(),
		config: clientcredentials.Config{Scopes: strings.Fields(scope), TokenURL: endpoint.String(), AuthStyle: oauth2.AuthStyleInHeader},
		http: &http.Client{
			Transport: basicAuth{id, secret, transport},
			// The secret goes to no address but the one that was configured.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	return client.token
}

// tokenTLS reads the OAuth server's own TLS settings: Java's ssl. options, and librdkafka's https.ca
// keys. As in both, the broker's don't count, and the server's name is always checked.
func (r *reader) tokenTLS(options map[string]string) *tls.Config {
	inner := newReader(r.role)
	for name, value := range options {
		if strings.HasPrefix(name, "ssl.") && name != hostCheckKey {
			inner.put(line{key: name, value: strings.ReplaceAll(value, "${", "$${"), source: r.entries[jaasKey].source})
		}
	}
	cfg := inner.tls()
	for _, m := range inner.mistakes {
		r.fail(jaasKey, "%s", m.Reason)
	}
	cfg.RootCAs = cmp.Or(r.roots("https.ca.location", "https.ca.pem"), cfg.RootCAs)
	return cfg
}

// basicAuth sets the header itself, because the library always URL-encodes it.
type basicAuth struct {
	id, secret string
	next       http.RoundTripper
}

func (b basicAuth) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.SetBasicAuth(b.id, b.secret)
	return b.next.RoundTrip(request)
}

// An oauthClient keeps its token until shortly before that expires.
type oauthClient struct {
	config clientcredentials.Config
	http   *http.Client
	lock   wait.Mutex
	last   *oauth2.Token
}

func (c *oauthClient) token(ctx context.Context) (token string, err error) {
	err = c.lock.Do(ctx, func() (err error) {
		if !c.last.Valid() || c.last.Expiry.IsZero() {
			if c.last, err = c.config.Token(context.WithValue(ctx, oauth2.HTTPClient, c.http)); err != nil {
				return tokenError(err)
			}
		}
		token = c.last.AccessToken
		return nil
	})
	return token, err
}

// tokenError replaces the library's error, which quotes the URL or the reply. Either may hold a secret.
func tokenError(err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		kind := broker.ErrAuth
		if status := refusal.Response.StatusCode; status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
			kind = broker.ErrUnavailable
		}
		return fmt.Errorf("%w: the token endpoint answered with status %d", kind, refusal.Response.StatusCode)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("ask the token endpoint: %w", request.Err)
	}
	return errors.New("the token endpoint's reply is cut short, malformed, or has no access_token")
}
