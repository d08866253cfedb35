package config

import (
	"slices"
	"strings"

	"github.com/waybill-go/waybill/config/internal/configfile"
	"github.com/waybill-go/waybill/config/internal/keynames"
	"github.com/waybill-go/waybill/internal/schemahook"
)

const (
	basicSourceKey  = "basic.auth.credentials.source"
	userInfoKey     = "basic.auth.user.info"
	bearerSourceKey = "bearer.auth.credentials.source"
	bearerTokenKey  = "bearer.auth.token"
	issuerKey       = "bearer.auth.issuer.endpoint.url"
	bearerIDKey     = "bearer.auth.client.id"
	bearerSecretKey = "bearer.auth.client.secret"
	bearerScopeKey  = "bearer.auth.scope"
	clusterKey      = "bearer.auth.logical.cluster"
	poolKey         = "bearer.auth.identity.pool.id"
	headerPrefix    = "request.header."

	connectTimeoutKey  = "http.connect.timeout.ms"
	readTimeoutKey     = "http.read.timeout.ms"
	registryTimeoutKey = keynames.RegistryPrefix + "timeout"

	autoRegisterKey = "auto.register.schemas"
	useLatestKey    = "use.latest.version"
	schemaIDKey     = "use.schema.id"
	strategyTypeKey = "subject.name.strategy.type"

	readAsWritten = "each message is read with the schema that it was written with"
)

var (
	registryLoginKeys = []string{
		basicSourceKey, userInfoKey, bearerSourceKey, bearerTokenKey, issuerKey, bearerIDKey, bearerSecretKey, bearerScopeKey, clusterKey, poolKey,
	}
	subjectKeys = []string{autoRegisterKey, useLatestKey, schemaIDKey, strategyTypeKey, "key.subject.name.strategy", "value.subject.name.strategy"}

	// registryKeys are the applied keys that no other product is likely to have, so a near miss is a typo.
	registryKeys = slices.Concat([]string{keynames.RegistryURL}, registryLoginKeys, subjectKeys)
)

// A registryRule is a rule that refuses only where its keys would take effect.
type registryRule struct {
	rule
	where func(*keyReader) bool
}

func anyClient(*keyReader) bool        { return true }
func anyClass(r *keyReader) bool       { return len(r.registry.format) > 0 }
func inSerializer(r *keyReader) bool   { return anyClass(r) && r.role == producerRole }
func inDeserializer(r *keyReader) bool { return anyClass(r) && r.role == consumerRole }

func inJSONDeserializer(r *keyReader) bool {
	return r.role == consumerRole && slices.Contains(r.registry.format, schemahook.JSONSchema)
}

// registryRules cover the keys of Confluent's Java and Python clients that aren't applied.
var registryRules = []registryRule{
	{rule{"proxy.host schema.registry.proxy", "the registry's proxy is the one in $HTTPS_PROXY or $HTTP_PROXY", refusedIfSet}, anyClient},
	{rule{"proxy.port", "it concerns only proxy.host", ignored}, anyClient},
	{rule{"bearer.auth.custom.provider.* bearer.auth.issuer.endpoint.query", "tokens come from " + bearerTokenKey + " or " + issuerKey, refusedIfSet}, anyClient},
	{rule{"bearer.auth.cache.expiry.buffer.seconds bearer.auth.scope.claim.name bearer.auth.sub.claim.name",
		"a token is fetched when one is needed, and the registry checks it", ignored}, anyClient},
	{rule{"max.retries retries.wait.ms retries.max.wait.ms url.randomize",
		"addresses are tried in turn; a send retries until the time-out, and a reader until the registry is back", ignored}, anyClient},
	{rule{"max.schemas.per.subject latest.cache.* missing.cache.size missing.id.cache.* missing.schema.cache.* missing.version.cache.* schema.registry.cache.*",
		"schemas are cached for good, and a sender looks for a later version when a value doesn't fit", ignored}, anyClient},

	{rule{"rule.executors rule.executors.* rule.actions rule.actions.*", "rules, which may encrypt or change fields, aren't run", refusedIfSet}, anyClass},
	{rule{"validation.rules.execution", "rules aren't run", refusedUnless("disabled")}, anyClass},
	{rule{"rule.service.loader.enable validation.rules.*", "rules aren't run, and a sender refuses a schema that has one", ignored}, anyClass},
	{rule{"context.name.strategy", "Java classes can't be loaded: put /contexts/NAME at the end of the URL", refusedUnless(`.*\.NullContextNameStrategy`)}, anyClass},
	{rule{"use.latest.with.metadata", "a sender takes the latest version or " + schemaIDKey + ", and " + readAsWritten, refusedIfSet}, anyClass},
	{rule{"use.schema.guid", "a schema is fixed by " + schemaIDKey, refusedIfSet}, inSerializer},
	{rule{"subject.name.strategy subject.name.strategy.*", "subjects are named by value.subject.name.strategy and key.subject.name.strategy",
		refusedUnless(`.*\.TopicNameStrategy|topic`)}, inSerializer},
	{rule{"key.schema.id.serializer value.schema.id.serializer", "a schema's id is written before the data", refusedUnless(`.*\.PrefixSchemaIdSerializer`)}, inSerializer},
	{rule{"key.schema.id.deserializer value.schema.id.deserializer", "a schema's id is read from a header, or else before the data",
		refusedUnless(`.*\.(Dual|Prefix)SchemaIdDeserializer`)}, inDeserializer},
	{rule{"use.deprecated.format", "Protobuf's message indexes are in today's format", refusedUnless("false")}, anyClass},
	{rule{"json.fail.invalid.schema", "JSON is always checked when it is sent, and never when it is read", refusedUnless("false")}, inJSONDeserializer},

	{rule{"normalize.schemas propagate.schema.tags schema.format reference.subject.name.strategy reference.lookup.only skip.known.types " +
		"avro.remove.java.properties json.schema.spec.version json.oneof.for.nullables json.default.property.inclusion json.schema.scan.packages",
		"it concerns a schema that is derived from a class, and here all come from the registry", ignored}, anyClass},
	{rule{"id.compatibility.strict latest.compatibility.strict validate.strict validate.strict.allow.default json.fail.unknown.properties",
		"every value that is sent is checked against the registry's schema", ignored}, anyClass},
	{rule{"specific.avro.* specific.protobuf.* derive.type schema.reflection avro.reflection.allow.null avro.use.logical.type.converters " +
		"json.key.type json.value.type type.property json.write.dates.iso8601 json.indent.output",
		"it concerns Java's objects, and here the program gives JSON or a Go type", ignored}, anyClass},
}

func registryRuleFor(key string) (registryRule, bool) {
	i := slices.IndexFunc(registryRules, func(r registryRule) bool { return r.keys.has(key) })
	if i < 0 {
		return registryRule{}, false
	}
	return registryRules[i], true
}

// isRegistryKey reports whether a key, in either spelling, is one of the registry's client or of a serializer.
func isRegistryKey(key string) bool {
	const open keySet = keynames.RegistryPrefix + "* basic.auth.* bearer.auth.* " + headerPrefix + "* " + connectTimeoutKey + " " + readTimeoutKey
	_, hasRule := registryRuleFor(key)
	return hasRule || open.has(key) || slices.Contains(subjectKeys, key)
}

// checkUnusedRegistryKey is checkUnused for such a key.
func (r *keyReader) checkUnusedRegistryKey(key string, e *entry) {
	plain, _ := strings.CutPrefix(key, keynames.RegistryPrefix)
	known, hasRule := registryRuleFor(key)
	if !hasRule && (strings.HasPrefix(plain, "ssl.") || strings.HasPrefix(plain, "security.")) {
		known.rule, hasRule = ruleFor(plain)
		known.where = anyClient
	}
	switch {
	case !r.registry.opened:
		e.note = r.registry.unused
	case key == useLatestKey && r.role == consumerRole:
		e.note = readAsWritten
	case slices.Contains(subjectKeys, key):
		e.note = "it concerns only Confluent's serializers, and none uses it here"
	case hasRule && known.where(r) && known.refuses(e.text):
		r.fail(key, "not supported: %s", known.reason)
	case hasRule:
		e.note = known.reason
	case slices.Contains(tlsKeys, plain):
		e.note = "the registry's URL is not https, or no store needs it"
	case slices.Contains(registryLoginKeys, key):
		e.note = "the source of the registry's login doesn't need it"
	case e.text == "" || key == connectTimeoutKey || key == readTimeoutKey:
		e.note = "it is empty, or another time-out wins"
	default:
		choices := append(slices.Clone(registryKeys), registryTimeoutKey)
		for _, tlsKey := range tlsKeys {
			choices = append(choices, keynames.RegistryPrefix+tlsKey)
		}
		r.errs.add(e.source, "%s", configfile.Unknown("key", e.key, choices))
	}
}

// mayBeRegistrySecret reports whether the report must hide a value. A key that isn't known may be a misspelled
// secret, and is ignored while no registry is in use.
func mayBeRegistrySecret(key, value string) bool {
	known, hasRule := registryRuleFor(key)
	switch {
	case !isRegistryKey(key):
		return false
	case key == keynames.RegistryURL || key == issuerKey:
		return strings.ContainsAny(value, "@?#")
	case key == userInfoKey || key == bearerTokenKey:
		return true
	case hasRule:
		return known.keys.has("rule.executors") || known.keys.has("bearer.auth.issuer.endpoint.query") || strings.Contains(value, "@")
	}
	return !slices.Contains(registryKeys, key) && !slices.Contains(tlsKeys, strings.TrimPrefix(key, keynames.RegistryPrefix)) && !strings.Contains(key, "timeout")
}
