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
	"github.com/waybill-go/waybill/config/internal/configfile"
	"github.com/waybill-go/waybill/config/internal/keynames"
	"github.com/waybill-go/waybill/internal/wait"
)

// tokenSource returns the function that gets bearer tokens, from a file or from an OAuth server.
func (r *keyReader) tokenSource(options map[string]string) func(context.Context) (string, error) {
	value := func(key, option string) string { return strings.TrimSpace(r.keyOrOption(key, options, option)) }
	id, secret, scope := value(keynames.ClientID, "clientId"), value(keynames.ClientSecret, "clientSecret"), value(scopeKey, "scope")
	endpoint, err := url.Parse(r.text(tokenURLKey, nil))
	switch {
	case err == nil && endpoint.Scheme == "file" && endpoint.Path != "":
		return func(context.Context) (string, error) {
			text, err := configfile.Read(endpoint.Path)
			return strings.TrimSpace(text), err
		}
	case err != nil || endpoint.Scheme != "https" && endpoint.Scheme != "http":
		r.fail(tokenURLKey, "OAUTHBEARER needs an https, http or file URL to get tokens from")
		return nil
	case id == "" || secret == "":
		r.failIncompleteLogin(tokenURLKey, options, "clientId", "clientSecret", "keys of their own")
	}
	// RFC 6749 asks for the id, secret and scope to be URL-encoded. Java and librdkafka don't do that by default.
	if r.flag(urlEncodeKey, false) {
		id, secret = url.QueryEscape(id), url.QueryEscape(secret)
	} else if decoded, err := url.QueryUnescape(scope); err == nil {
		scope = decoded // the library encodes it again
	}
	// No keep-alives: an idle connection would outlive the broker's Close.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if endpoint.Scheme == "https" {
		transport.TLSClientConfig = r.tokenTLS(options)
	}
	client := &oauthClient{
		lock:   wait.NewMutex(),
		config: clientcredentials.Config{Scopes: strings.Fields(scope), TokenURL: endpoint.String(), AuthStyle: oauth2.AuthStyleInHeader},
		http: &http.Client{
			Transport: basicAuth{id, secret, transport},
			// No redirects: the secret must go only to the configured address.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	return client.token
}

// tokenTLS reads the TLS settings for the OAuth server: Java's ssl.* options in the JAAS line, and
// librdkafka's https.ca.* keys. As in both clients, the broker's TLS settings don't apply, and the
// server's name is always checked.
func (r *keyReader) tokenTLS(options map[string]string) *tls.Config {
	inner := newKeyReader(r.role)
	for name, value := range options {
		if strings.HasPrefix(name, "ssl.") && name != hostCheckKey {
			inner.add(line{key: name, value: strings.ReplaceAll(value, "${", "$${"), source: r.entries[jaasKey].source})
		}
	}
	cfg := inner.tls()
	for _, m := range inner.errs {
		r.fail(jaasKey, "%s", m.Reason)
	}
	cfg.RootCAs = cmp.Or(r.rootCAs("https.ca.location", "https.ca.pem"), cfg.RootCAs)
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

// An oauthClient gets tokens with the client credentials grant, and caches each until shortly before
// it expires.
type oauthClient struct {
	config clientcredentials.Config
	http   *http.Client
	lock   wait.Mutex
	last   *oauth2.Token
}

func (c *oauthClient) token(ctx context.Context) (token string, err error) {
	err = c.lock.Do(ctx, func() (err error) {
		if !c.last.Valid() || c.last.Expiry.IsZero() {
			c.last, err = c.config.Token(context.WithValue(ctx, oauth2.HTTPClient, c.http))
			if err != nil {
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
