package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	franz "github.com/twmb/franz-go/pkg/sasl"

	"github.com/waybill-go/waybill/config/internal/configfile"
	"github.com/waybill-go/waybill/config/internal/keynames"
	"github.com/waybill-go/waybill/internal/logins"
	"github.com/waybill-go/waybill/internal/secret"
	"github.com/waybill-go/waybill/kafka"
)

const (
	mechanismKey  = "sasl.mechanism"
	jaasKey       = "sasl.jaas.config"
	tokenURLKey   = "sasl.oauthbearer.token.endpoint.url"
	scopeKey      = "sasl.oauthbearer.scope"
	extensionsKey = "sasl.oauthbearer.extensions"
	urlEncodeKey  = "sasl.oauthbearer.header.urlencode"
)

var saslKeys = append([]string{
	mechanismKey, jaasKey, jaasFileKey, "sasl.username", "sasl.password", tokenURLKey, keynames.ClientID, keynames.ClientSecret, scopeKey,
	extensionsKey, urlEncodeKey, "https.ca.location", "https.ca.pem",
}, kerberosKeys...)

// A mechanism is a value of sasl.mechanism.
type mechanism struct {
	kafka.Mechanism
	modules []string // the JAAS login modules that fit it, the usual one first
}

// fits reports whether class is one of the modules, or a shaded copy.
func (m mechanism) fits(class string) bool {
	return slices.ContainsFunc(m.modules, func(module string) bool {
		return strings.HasSuffix(class, strings.TrimPrefix(module, "org.apache"))
	})
}

const (
	kafkaPackage = "org.apache.kafka.common.security."
	// Java accepts either of these login modules for any mechanism with a user and a password.
	plainModule, scramModule = kafkaPackage + "plain.PlainLoginModule", kafkaPackage + "scram.ScramLoginModule"

	// These become a kafka.SASL.Custom.
	gssapi, mskIAM kafka.Mechanism = "gssapi", "aws_msk_iam"
)

var mechanisms = map[string]mechanism{
	"PLAIN":         {kafka.Plain, []string{plainModule, scramModule}},
	"SCRAM-SHA-256": {kafka.ScramSHA256, []string{scramModule, plainModule}},
	"SCRAM-SHA-512": {kafka.ScramSHA512, []string{scramModule, plainModule}},
	"OAUTHBEARER":   {kafka.OAuthBearer, []string{kafkaPackage + "oauthbearer.OAuthBearerLoginModule"}},
	"GSSAPI":        {gssapi, []string{"com.sun.security.auth.module.Krb5LoginModule", "com.ibm.security.auth.module.Krb5LoginModule"}},
	"AWS_MSK_IAM":   {mskIAM, []string{iamPackage + "IAMLoginModule"}},
}

// sasl reads the sasl.* keys. As Java does, it ignores JAAS options that the module doesn't use.
func (r *keyReader) sasl() kafka.SASL {
	m := choice(r, mechanismKey, "GSSAPI", mechanisms)
	if !r.has(mechanismKey) && slices.ContainsFunc([]string{"sasl.username", "sasl.password", tokenURLKey}, r.has) {
		r.fail(mechanismKey, "its default, GSSAPI, takes no password or token: name the mechanism")
		return kafka.SASL{}
	}
	if !r.allValid(mechanismKey) {
		return kafka.SASL{}
	}
	r.addJAASFile(m)
	options := r.jaas(m)
	switch {
	case m.Mechanism == gssapi:
		return r.kerberos(options)
	case m.Mechanism == mskIAM:
		r.namesClass(clientHandlerKey, iamHandler) // optional here, as it is the only handler for this mechanism
		r.namesClass(loginHandlerKey, iamHandler)
		return r.iam(options, false)
	case m.Mechanism == kafka.OAuthBearer && r.usesIAMBearer():
		return r.iam(options, true)
	}
	sasl := kafka.SASL{Mechanism: m.Mechanism}
	if m.Mechanism == kafka.OAuthBearer {
		sasl.Token, sasl.Extensions = r.tokenSource(options), r.extensions(options)
		return sasl
	}
	sasl.User, sasl.Password = r.credential("sasl.username", options, "username"), r.credential("sasl.password", options, "password")
	sasl.DelegationToken = m.Mechanism != kafka.Plain && strings.EqualFold(options["tokenauth"], "true")
	if sasl.User == "" || sasl.Password == "" {
		r.failIncompleteLogin(mechanismKey, options, "username", "password", "sasl.username and sasl.password")
	}
	return sasl
}

// keyOrOption returns a value that may be given by its own key or by an option of the JAAS line. The
// key wins, unless only the JAAS line is an override.
func (r *keyReader) keyOrOption(key string, options map[string]string, option string) string {
	value, given := options[option]
	if given && r.entries[jaasKey].source.Override && (!r.has(key) || !r.entries[key].source.Override) {
		return value
	}
	return cmp.Or(r.text(key, nil), value)
}

// credential is keyOrOption for a part of a login. Java would take the option and librdkafka the
// key, so it is an error if they differ.
func (r *keyReader) credential(key string, options map[string]string, option string) string {
	value := r.keyOrOption(key, options, option)
	if other, given := options[option]; given && other != value && r.entries[jaasKey].source.Override == r.entries[key].source.Override {
		r.fail(key, "%s gives another %s: keep one of them", jaasKey, option)
	}
	return value
}

// failIncompleteLogin records that a login lacks its name or its secret. If a misspelled JAAS option
// is the cause, it reports that instead.
func (r *keyReader) failIncompleteLogin(key string, options map[string]string, who, password, ownKeys string) {
	r.refuseMisspelled(options, who, password)
	if r.allValid(saslKeys...) {
		r.fail(key, "it needs a %s and a %s, in %s or in %s", who, password, jaasKey, ownKeys)
	}
}

// refuseMisspelled fails for a JAAS option that is a likely typo for one of known. Ignoring it, as Java does,
// could log in as somebody else.
func (r *keyReader) refuseMisspelled(options map[string]string, known ...string) {
	for _, option := range slices.Sorted(maps.Keys(options)) {
		if !slices.Contains(known, option) && resembles(option, known...) {
			r.fail(jaasKey, "%s", configfile.Unknown("option", option, known))
		}
	}
}

// A loadedLogin is a mechanism with the settings that it was made from, for SameConnection to compare.
type loadedLogin struct {
	franz.Mechanism
	settings any
}

// Format keeps fmt away from the settings, which may have a secret key.
func (loadedLogin) Format(w fmt.State, _ rune) { fmt.Fprint(w, secret.Hidden) }

// customLogin makes a login that has a package of its own. The report shows the note beside the mechanism, since
// it hides the JAAS line.
func customLogin[S any](r *keyReader, login *logins.Login[S], settings S, note string) kafka.SASL {
	if !r.allValid(saslKeys...) {
		return kafka.SASL{}
	}
	mechanism, err := login.New(settings)
	if err != nil {
		blamed := []string{keytabKey, jaasKey, mechanismKey, protocolKey}
		r.fail(blamed[slices.IndexFunc(blamed, r.has)], "%v", err)
		return kafka.SASL{}
	}
	r.note(mechanismKey, note)
	return kafka.SASL{Custom: loadedLogin{mechanism, settings}}
}

// extensions joins Java's extension_ options and librdkafka's list.
func (r *keyReader) extensions(options map[string]string) map[string]string {
	extensions := map[string]string{}
	for option, value := range options {
		if name, ok := strings.CutPrefix(option, "extension_"); ok {
			extensions[name] = value
		}
	}
	for _, pair := range splitList(r.text(extensionsKey, nil)) {
		name, value, ok := strings.Cut(pair, "=")
		extensions[name] = value
		if !ok {
			r.fail(extensionsKey, "want name=value, with commas between")
		}
	}
	return extensions
}
