package config

import (
	"regexp"
	"strings"
)

// A keySet is a list of keys, separated by spaces. A name that ends in * matches every key with that
// prefix.
type keySet string

func (s keySet) has(key string) bool {
	for name := range strings.FieldsSeq(string(s)) {
		if stem, open := strings.CutSuffix(name, "*"); key == name || open && strings.HasPrefix(key, stem) {
			return true
		}
	}
	return false
}

// A rule covers keys that Waybill doesn't apply. Such a key is ignored if that changes nothing in what
// is stored, read or trusted. Otherwise it is refused.
type rule struct {
	keys    keySet
	reason  string
	refuses func(value string) bool
}

func ignored(string) bool { return false }

func refusedIfSet(value string) bool { return value != "" }

// refusedUnless returns a rule's refuses function, which accepts only an empty value or one that matches
// harmless.
func refusedUnless(harmless string) func(string) bool {
	pattern := regexp.MustCompile(`(?i)^(` + harmless + `|)$`)
	return func(value string) bool { return !pattern.MatchString(value) }
}

// otherRoleKeys lists, for each role, the other role's keys that a rule could refuse or misdescribe. One file often
// serves both roles, so they are ignored.
var otherRoleKeys = map[role]keySet{
	producerRole: "key.deserializer* value.deserializer* deserializer.encoding isolation.level exclude.internal.topics group.protocol.type offset.store.method " +
		"session.timeout.ms heartbeat.interval.ms partition.assignment.strategy group.remote.assignor",
	consumerRole: "key.serializer* value.serializer* serializer.* partitioner.* queuing.strategy enable.gapless.guarantee transaction.two.phase.commit.enable",
}

const (
	// plainSerializers don't change the bytes. A prefix before Kafka's package name is a shaded copy.
	plainSerializers = `(\w+\.)*org\.apache\.kafka\.common\.serialization\.(String|ByteArray|ByteBuffer|Bytes|UUID)(Des|S)erializer|` +
		`kafka\.serializer\.(String|Default)Encoder`
	// monitors are interceptors that only count messages.
	monitors = `((io\.confluent\.monitoring\.clients\.interceptor\.Monitoring(Producer|Consumer)Interceptor|monitoring-interceptor)[,;\s]*)+`
)

// rules are tried in order, so a rule for one key comes before a wildcard that covers it.
var rules = []rule{
	{"key.serializer value.serializer key.deserializer value.deserializer serializer.class key.serializer.class",
		"Kafka's String and ByteArray classes leave the bytes as they are, and Confluent's for a schema registry are applied; " +
			"for another class, do its work in your program and remove the line", refusedUnless(plainSerializers)},
	{"interceptor.classes plugin.library.paths", "interceptors can't be loaded; for one that does more than monitor, do its work in your program and remove the line",
		refusedUnless(monitors)},
	{"key.serializer.encoding value.serializer.encoding serializer.encoding key.deserializer.encoding value.deserializer.encoding deserializer.encoding",
		"keys and values are bytes, and text is UTF-8", refusedUnless(`UTF-?8`)},
	{"isolation.level", "only committed messages are read", refusedUnless("read_committed")},
	{"allow.auto.create.topics", "topics are created only on request", ignored},
	{"exclude.internal.topics", "patterns never match internal topics", refusedUnless("true")},
	{"topic.blacklist", "a consumer names its topics, or a pattern", refusedIfSet},
	{"partitioner.class", "keys are placed by the hash that the key partitioner names", refusedUnless(`.*\.DefaultPartitioner`)},
	{"partitioner.ignore.keys", "a key always decides the partition", refusedUnless("false")},
	{"session.timeout.ms heartbeat.interval.ms", "with group.protocol=consumer the server sets it", ignored},
	{"partition.assignment.strategy", "with group.protocol=consumer the server assigns partitions, as group.remote.assignor says", ignored},
	{"group.remote.assignor", "it needs group.protocol=consumer", ignored},
	{"share.*", "it concerns only share groups", ignored},
	{"group.protocol.type", "groups are of the type consumer", refusedUnless("consumer")},
	{"offset.store.method", "offsets are stored on the broker", refusedUnless("broker")},
	{"offset.store.path offset.store.sync.interval.ms", "offsets are stored on the broker", ignored},
	{"queuing.strategy", "messages are sent in order", refusedUnless("fifo")},
	{"enable.gapless.guarantee", "a failed message doesn't stop later ones; a transaction does", refusedUnless("false")},
	{"transaction.two.phase.commit.enable", "a SQL transaction sends through the outbox", refusedUnless("false")},
	{"security.providers ssl.engine.factory.class ssl.engine.location sasl.login.class",
		"Java classes and C plug-ins can't be loaded", refusedIfSet},
	{clientHandlerKey, "Java classes can't be loaded, and AWS's handlers need SASL and their own mechanism", refusedIfSet},
	{loginHandlerKey, "tokens come from " + tokenURLKey + ", or from AWS's handler", refusedUnless(`org\.apache\.kafka\..*\.OAuthBearerLoginCallbackHandler`)},
	{"sasl.oauthbearer.method", "tokens come from " + tokenURLKey, refusedUnless("oidc|default")},
	{"sasl.oauthbearer.grant.type sasl.oauthbearer.metadata.authentication.type", "tokens come from " + tokenURLKey + ", for a client id and secret",
		refusedUnless("client_credentials|none")},
	{"sasl.oauthbearer.jwt.retriever.class", "tokens come from " + tokenURLKey, refusedUnless(`.*\.(Default|ClientCredentials|File)JwtRetriever`)},
	{"sasl.oauthbearer.config enable.sasl.oauthbearer.unsecure.jwt sasl.oauthbearer.assertion.file sasl.oauthbearer.assertion.private.key.*",
		"tokens come from " + tokenURLKey + ", for a client id and secret", refusedUnless("false")},
	{"sasl.oauthbearer.assertion.*", "it concerns only a signed assertion", ignored},
	{"ssl.crl.location ssl.curves.list ssl.sigalgs.list", "Go's TLS chooses curves and signatures, and reads no revocation list", refusedIfSet},
	{"broker.address.family", "both IPv4 and IPv6 are tried", ignored},
	{"client.dns.lookup", "every address of a name is tried", ignored},
	{"config.providers config.providers.*", "${NAME} and ${env:NAME} work without a provider", ignored},

	{"batch.size batch.num.messages sticky.partitioning.linger.ms queue.buffering.backpressure.threshold buffer.memory.allocation.strategy " +
		"partitioner.adaptive.partitioning.enable partitioner.availability.timeout.ms partitioner.rack.aware message.copy.max.bytes",
		"a batch is what is waiting, up to max.request.size", ignored},
	{"max.in.flight.requests.per.connection max.in.flight", "as many requests are in flight as keeps the order", ignored},
	{"compression.level compression.gzip.level compression.lz4.level compression.zstd.level", "each codec runs at its default level", ignored},
	{"max.block.ms default.api.timeout.ms socket.timeout.ms metadata.request.timeout.ms bootstrap.resolve.timeout.ms", "each call's context bounds its wait", ignored},
	{"max.poll.interval.ms", "a member keeps its place however long it works", ignored},
	{"check.crcs", "checksums are always checked", ignored},
	{"delivery.report.only.error produce.offset.report enable.partition.eof", "every send has a result, and batches can report the end", ignored},
	{"queued.min.messages queued.max.messages.kbytes receive.message.max.bytes consume.callback.max.messages",
		"fetch.max.bytes bounds what is read ahead", ignored},
	{"connections.max.idle.ms reconnect.backoff.ms reconnect.backoff.max.ms reconnect.backoff.jitter.ms retry.backoff.max.ms " +
		"fetch.error.backoff.ms fetch.queue.backoff.ms send.buffer.bytes receive.buffer.bytes socket.send.buffer.bytes socket.receive.buffer.bytes " +
		"socket.keepalive.enable socket.nagle.disable socket.max.fails socket.blocking.max.ms socket.connection.setup.timeout.max.ms " +
		"broker.address.ttl coordinator.query.interval.ms metadata.max.idle.ms metadata.recovery.* metadata.cluster.check.enable " +
		"topic.metadata.refresh.fast.* topic.metadata.refresh.sparse topic.metadata.propagation.max.ms enable.sparse.connections",
		"the client manages its connections itself", ignored},
	{"api.version.request api.version.request.timeout.ms api.version.fallback.ms broker.version.fallback", "versions are always negotiated", ignored},
	{"metric.reporters metrics.* enable.metrics.push auto.include.jmx.reporter statistics.interval.ms debug log_level log.* " +
		"internal.throw.on.fetch.stable.offset.unsupported internal.termination.signal enable.random.seed builtin.features enabled_events client.software.*",
		"it concerns another client's logs, metrics or runtime", ignored},
	{"ssl.provider ssl.providers ssl.keymanager.algorithm ssl.trustmanager.algorithm ssl.secure.random.implementation ssl.ca.certificate.stores ssl.engine.id",
		"TLS is Go's own", ignored},
	{"ssl.client.auth ssl.principal.mapping.rules security.inter.broker.protocol sasl.enabled.mechanisms sasl.mechanism.inter.broker.protocol " +
		"sasl.mechanism.controller.protocol sasl.kerberos.principal.to.local.rules sasl.server.*", "it is a broker's key", ignored},
	{kinitKeys, "kinit isn't run: tickets are got and renewed in the process", ignored},
	{jaasFileKey, "a JAAS file is read only for SASL, when no key gives credentials", ignored},
	{"sasl.kerberos.*", "it concerns only the mechanism GSSAPI", ignored},
	{"sasl.login.refresh.* sasl.login.retry.* sasl.login.connect.timeout.ms sasl.login.read.timeout.ms " +
		"sasl.oauthbearer.scope.claim.name sasl.oauthbearer.sub.claim.name sasl.oauthbearer.clock.skew.seconds sasl.oauthbearer.jwks.* " +
		"sasl.oauthbearer.expected.* sasl.oauthbearer.allow.unverified.* sasl.oauthbearer.jwt.validator.class", "a token is fetched when one is needed, and the server checks it", ignored},
}

func ruleFor(key string) (rule, bool) {
	for _, r := range rules {
		if r.keys.has(key) {
			return r, true
		}
	}
	return rule{}, false
}
