package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
)

// An optionRule is about some of franz-go's options, named by their functions and separated by spaces.
type optionRule struct {
	names  string
	advice string // empty for the options that are allowed
}

// optionRules covers every option of franz-go. Where one option changes what franz-go
// reports for two, the name that comes first here is taken.
var optionRules = []optionRule{
	{"SeedBrokers", "set Config.Brokers"},
	{"ClientID", "set Config.ClientID"},
	{"DialTLSConfig", "set Config.TLS"},
	{"Dialer", "set Config.Dial"},
	{"DialTimeout", "set Config.DialTimeout"},
	{"SASL", "set Config.SASL.Custom"},
	{"WithContext", "close the Broker to end its clients"},
	{"RequestTimeoutOverhead ProduceRequestTimeout", "set Config.RequestTimeout"},
	{"RetryBackoffFn ConcurrentTransactionsBackoff", "set Config.RetryBackoff"},
	{"RequestRetries RetryTimeout RetryTimeoutFn", "give each call a context with a deadline, and for sends set Config.Retries or Config.DeliveryTimeout"},
	{"MetadataMaxAge MetadataMinAge ConsiderMissingTopicDeletedAfter", "set Config.RefreshInterval"},
	{"MaxVersions", "versions are agreed with the server, and older ones lack what transactions and positions need"},
	{"AllowAutoTopicCreation", "call broker.CreateTopic"},
	{"UserMetricsFn", "no metrics are pushed to the server; use kgo.WithHooks or package telemetry"},

	{"RequiredAcks", "set Config.Acks"},
	{"DisableIdempotentWrite", "set Config.DisableIdempotence"},
	{"MaxProduceRequestsInflightPerBroker", "it follows from Config.DisableIdempotence, so that messages stay in order"},
	{"RecordRetries UnknownTopicRetries StopProducerOnDataLossDetected", "set Config.Retries"},
	{"RecordDeliveryTimeout AllowIdempotentProduceCancellation", "set Config.DeliveryTimeout"},
	{"ProducerBatchCompression StreamingCompression", "set Config.Compression, or use kgo.WithCompressor"},
	{"ProducerBatchMaxBytes ProducerBatchMaxBytesFn BrokerMaxWriteBytes", "set Config.MaxMessageBytes"},
	{"ProducerLinger ManualFlushing", "set Config.Linger"},
	{"MaxBufferedRecords MaxBufferedBytes", "set MaxQueuedMessages or MaxQueuedBytes in sender.Config"},
	{"RecordPartitioner RackAwarePartitioning", "set Hash in sender.Config, or a message's Partition"},
	{"DefaultProduceTopic DefaultProduceTopicAlways", "set Topic in sender.Config"},
	{"TransactionalID TransactionTimeout", "set ID or Timeout in sender.TxConfig"},

	{"ShareGroup ShareMaxRecords ShareMaxRecordsStrict ShareAckCallback", consumingAdvice},
	{"FetchMinBytes", "set Config.FetchMinBytes"},
	{"FetchMaxBytes BrokerMaxReadBytes MaxDecompressBatchBytes", "set Config.FetchMaxBytes"},
	{"FetchMaxPartitionBytes", "set Config.FetchPartitionBytes"},
	{"FetchMaxWait", "set PollTimeout in consumer.Config"},
	{"Rack BalanceRacks RecheckPreferredReplicaInterval", "set Config.Rack"},
	{"ConsumeTopics ConsumePartitions ConsumeRegex ConsumeExcludeTopics ConsumeResetOffset ConsumeStartOffset ConsumerGroup",
		"consumer.Config names the topics, the start and the group"},
	{"ServerSideBalancer", "set Config.GroupProtocol"},
	{"Balancers GroupProtocol", "set Config.Assignor"},
	{"SessionTimeout RebalanceTimeout", "set Config.SessionTimeout"},
	{"HeartbeatInterval", "set Config.HeartbeatInterval"},
	{"InstanceID", "set Config.InstanceID"},
	{"DisableAutoCommit GreedyAutoCommit AutoCommitInterval AutoCommitMarks AutoCommitCallback", "set Commit in consumer.Config"},
	{"WithPools WithDecompressor FetchIsolationLevel KeepControlRecords MaxConcurrentFetches DisableFetchSessions ConsumePreferringLagFn " +
		"KeepRetryableFetchErrors DisableFetchCRCValidation RequireStableFetchOffsets BlockRebalanceOnPoll AdjustFetchOffsetsFn " +
		"OnPartitionsAssigned OnPartitionsRevoked OnPartitionsLost OnPartitionsCallbackBlocked OnOffsetsFetched", consumingAdvice},

	{"SoftwareNameAndVersion WithLogger ConnIdleTimeout MinVersions WithHooks OnRebootstrapRequired AlwaysRetryEOF " +
		"DisableClientMetrics WithCompressor ProducerOnDataLossDetected", ""},
}

const consumingAdvice = "Waybill fetches, commits and follows rebalances itself, as Config and consumer.Config say"

// checkClientOptions refuses the options in Config.ClientOptions that Open doesn't take.
func checkClientOptions(opts []kgo.Opt) error {
	var refusals []error
	for i, opt := range opts {
		if name, advice := judgeOption(opt); advice != "" {
			refusals = append(refusals, fmt.Errorf("%w: ClientOptions[%d] is %s: %s", errors.ErrUnsupported, i, name, advice))
		}
	}
	return errors.Join(refusals...)
}

// judgeOption returns what opt is, and advice if it is refused. An option is opaque, so the
// way to identify it is to make a client with it and one without, and compare their settings.
func judgeOption(opt kgo.Opt) (name, advice string) {
	if opt == nil {
		return "nil", "remove it"
	}
	for _, base := range probeBases(opt) {
		with, err := probe(append(base, opt))
		if err != nil {
			continue
		}
		if hook := recordHook(with["WithHooks"]); hook != nil {
			return fmt.Sprintf("kgo.WithHooks with a %T, which is given records", hook),
				"a record carries Waybill's own state; to see messages, wrap the Broker or use package telemetry"
		}
		without, err := probe(base)
		if err != nil {
			continue
		}
		for _, rule := range optionRules {
			for name := range strings.FieldsSeq(rule.names) {
				if !slices.EqualFunc(with[name], without[name], sameSetting) {
					return "kgo." + name, rule.advice
				}
			}
		}
	}
	// It is invalid, repeats a default, or is newer than optionRules.
	switch opt.(type) {
	case kgo.ProducerOpt:
		return "a producer option", "Config and sender.Config have the settings for sending"
	case kgo.ConsumerOpt, kgo.GroupOpt:
		return "a consumer option", consumingAdvice
	}
	return "", ""
}

// probeBases returns the sets of options against which opt is compared, until one shows a
// difference. There are several, because some options are valid only together with others.
func probeBases(opt kgo.Opt) [][]kgo.Opt {
	// Unusual values reveal an option that repeats franz-go's default. The empty structs
	// replace defaults that hold functions, and so would never compare as equal.
	unusual := []kgo.Opt{
		kgo.RecordPartitioner(partitioner{}), kgo.WithCompressor(struct{ kgo.Compressor }{}), kgo.WithDecompressor(struct{ kgo.Decompressor }{}),
		kgo.MaxVersions(kversion.V0_11_0()), kgo.ProducerLinger(1), kgo.ProducerBatchCompression(),
	}
	with := func(more ...kgo.Opt) []kgo.Opt { return slices.Concat(unusual, more) }
	noDial := kgo.Dialer(func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed })
	switch opt.(type) {
	case kgo.ProducerOpt:
		return [][]kgo.Opt{with(), with(kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.NoAck())), with(kgo.DisableIdempotentWrite()), with(kgo.DefaultProduceTopic("probe"))}
	case kgo.ConsumerOpt, kgo.GroupOpt: // only these can make a client dial by itself
		return [][]kgo.Opt{with(noDial), with(noDial, kgo.ConsumerGroup("probe")), with(noDial, kgo.ShareGroup("probe")), with(noDial, kgo.ConsumeRegex())}
	}
	return [][]kgo.Opt{with(noDial), with()} // franz-go refuses a dialer beside its TLS options
}

// settings has a client's value for each name in optionRules.
type settings map[string][]any

// OnNewClient implements kgo.HookNewClient. It runs before franz-go wraps a group's callbacks in its own.
func (s settings) OnNewClient(cl *kgo.Client) {
	for _, rule := range optionRules {
		for name := range strings.FieldsSeq(rule.names) {
			s[name] = cl.OptValues(name)
		}
	}
	hooks, _ := cl.OptValue(kgo.WithHooks).([]kgo.Hook)
	s["WithHooks"] = nil
	for _, hook := range hooks[1:] { // the first is s itself
		s["WithHooks"] = append(s["WithHooks"], hook)
	}
}

// probe makes a client, reads its settings, and closes it before it has connected.
func probe(opts []kgo.Opt) (settings, error) {
	s := settings{}
	cl, err := kgo.NewClient(append([]kgo.Opt{kgo.WithHooks(s)}, opts...)...)
	if err == nil {
		cl.Close()
	}
	return s, err
}

// recordHook returns a hook that could change a record that we send, or nil. Replacing
// a record's Context, as tracing hooks do, would cut it off from its callback.
func recordHook(hooks []any) kgo.Hook {
	for _, hook := range hooks {
		switch hook.(type) {
		case kgo.HookProduceRecordBuffered, kgo.HookProduceRecordPartitioned, kgo.HookProduceRecordUnbuffered:
			return hook
		}
	}
	return nil
}

// sameSetting is reflect.DeepEqual, except that two functions are equal if they have the same code.
func sameSetting(a, b any) bool {
	if x, y := reflect.ValueOf(a), reflect.ValueOf(b); x.Kind() == reflect.Func && y.Kind() == reflect.Func {
		return x.Pointer() == y.Pointer()
	}
	return reflect.DeepEqual(a, b)
}
