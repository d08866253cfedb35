package config

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/waybill-go/waybill/config/internal/keynames"
	"github.com/waybill-go/waybill/kafka"
)

// registryHeaders reads request.header.*, each of which may be a login.
func (r *keyReader) registryHeaders(c *registryClient) {
	for _, key := range r.keysWith(headerPrefix) {
		r.header(c, key, strings.TrimPrefix(key, headerPrefix))
		c.credentials = append(c.credentials, key)
	}
}

var headerName = regexp.MustCompile(`^[\w.-]+$`)

// header sets a header from a key, if that has a value.
func (r *keyReader) header(c *registryClient, key, name string) {
	if !headerName.MatchString(name) {
		r.fail(key, "a header's name has letters, digits and hyphens")
	} else if value := r.headerText(key); value != "" {
		c.Headers[http.CanonicalHeaderKey(name)] = value
	}
}

// headerText is text for a value that goes in a header. A request that can't be written would look like an outage.
func (r *keyReader) headerText(key string) string {
	text := r.text(key, nil)
	if strings.ContainsFunc(text, unicode.IsControl) {
		r.fail(key, "it has a line break or another control character")
	}
	return text
}

// loginSource reads a key that names one of the sources, in any case. Without it the source is implied.
func (r *keyReader) loginSource(key, implied string, sources ...string) string {
	if !r.has(key) {
		return implied
	}
	meanings := map[string]string{}
	for _, source := range sources {
		meanings[source] = source
	}
	return choice(r, key, "", meanings)
}

// basicLogin reads basic.auth.*. Python's client has no key for the source, so user.info alone is enough.
func (r *keyReader) basicLogin(c *registryClient, sasl kafka.SASL) {
	implied := "URL"
	if r.has(userInfoKey) {
		implied = "USER_INFO"
	}
	switch r.loginSource(basicSourceKey, implied, "URL", "USER_INFO", "SASL_INHERIT") {
	case "USER_INFO":
		var found bool
		c.Username, c.Password, found = strings.Cut(r.text(userInfoKey, nil), ":")
		c.credentials = append(c.credentials, userInfoKey)
		if r.needs(basicSourceKey, userInfoKey) && !found {
			r.fail(userInfoKey, "want user:password")
		}
	case "SASL_INHERIT":
		c.Username, c.Password = sasl.User, sasl.Password
		r.inherit(c, basicSourceKey, sasl.Password != "", "a user and a password")
	}
}

// bearerLogin reads bearer.auth.*.
func (r *keyReader) bearerLogin(c *registryClient, sasl kafka.SASL) {
	implied := ""
	if r.has(bearerTokenKey) {
		implied = "STATIC_TOKEN"
	} else if r.has(issuerKey) {
		implied = "OAUTHBEARER"
	}
	switch r.loginSource(bearerSourceKey, implied, "STATIC_TOKEN", "OAUTHBEARER", "SASL_OAUTHBEARER_INHERIT") {
	case "":
		return
	case "STATIC_TOKEN":
		if !r.has(bearerTokenKey) && c.Password != "" {
			return // it is Java's default, and a generated file may spell that out
		}
		r.needs(bearerSourceKey, bearerTokenKey)
		token := r.headerText(bearerTokenKey)
		c.Token = func(context.Context) (string, error) { return token, nil }
		c.madeFrom, c.credentials = append(c.madeFrom, map[string]string{bearerTokenKey: token}), append(c.credentials, bearerTokenKey)
	case "OAUTHBEARER":
		r.registryOAuth(c)
	case "SASL_OAUTHBEARER_INHERIT":
		c.Token, c.madeFrom = sasl.Token, append(c.madeFrom, r.securityValues())
		r.inherit(c, bearerSourceKey, sasl.Token != nil, "OAUTHBEARER and "+tokenURLKey)
		if pool := sasl.Extensions["identityPoolId"]; pool != "" {
			c.Headers[poolHeader] = pool
		}
		for _, key := range slices.DeleteFunc([]string{issuerKey, bearerIDKey, bearerSecretKey, bearerScopeKey}, func(key string) bool { return !r.has(key) }) {
			r.fail(key, "an inherited token is the broker's own: for another, set %s=OAUTHBEARER", bearerSourceKey)
		}
	}
	r.header(c, clusterKey, "target-sr-cluster")
	r.header(c, poolKey, poolHeader)
}

const poolHeader = "Confluent-Identity-Pool-Id"

// inherit checks a login that is the broker's.
func (r *keyReader) inherit(c *registryClient, sourceKey string, given bool, with string) {
	c.credentials = append(c.credentials, jaasKey, "sasl.password", keynames.ClientSecret, tokenURLKey)
	if !given && r.allValid(saslKeys...) {
		r.fail(sourceKey, "it needs a SASL login to the broker, with %s", with)
	}
}

// registryOAuth reads the keys of the client credentials grant. As in Java, the registry's trust store counts for the OAuth server too.
func (r *keyReader) registryOAuth(c *registryClient) {
	if !r.needs(bearerSourceKey, issuerKey) {
		return
	}
	if u, err := url.Parse(r.text(issuerKey, nil)); err != nil || u.Scheme != "file" {
		if !r.needs(issuerKey, bearerIDKey, bearerSecretKey) || r.text(bearerIDKey, nil) == "" || r.text(bearerSecretKey, nil) == "" {
			return
		}
		c.credentials = append(c.credentials, bearerSecretKey)
	} else {
		c.credentials = append(c.credentials, issuerKey)
	}
	const store = keynames.RegistryPrefix + "ssl.truststore."
	c.madeFrom = append(c.madeFrom, r.renamed(map[string]string{
		tokenURLKey: issuerKey, keynames.ClientID: bearerIDKey, keynames.ClientSecret: bearerSecretKey, scopeKey: bearerScopeKey,
		"https.ca.location": store + "location", "https.ca.pem": store + "certificates", "ssl.truststore.password": store + "password",
	}, func(inner *keyReader) { c.Token = inner.tokenSource(nil) }))
	r.refuseMovingCredentials(issuerKey, bearerSecretKey)
}

// needs reports whether all the keys have a value, and otherwise fails at the key by.
func (r *keyReader) needs(by string, keys ...string) bool {
	missing := slices.DeleteFunc(slices.Clone(keys), r.has)
	if len(missing) > 0 {
		r.fail(by, "it needs %s", strings.Join(missing, " and "))
	}
	return len(missing) == 0
}
