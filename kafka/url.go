package kafka

import (
	"net/url"
	"strings"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/urlconfig"
)

func init() { broker.Register("kafka", urlconfig.Opener(ConfigFromURL, Open)) }

// ConfigFromURL reads the settings in a URL from broker.ParseURL, for a program
// that adds some of its own before Open. docs/kafka.md lists them.
func ConfigFromURL(u *url.URL) (Config, error) {
	s := urlconfig.Of(u)
	cfg := Config{
		Brokers:         strings.Split(u.Host, ","),
		ClientID:        s.String("client_id"),
		SASL:            saslFromURL(u, s),
		Compression:     Compression(strings.ToLower(s.String("compression"))),
		Linger:          s.Duration("linger"),
		MaxMessageBytes: s.Int("max_message_bytes"),
		DeliveryTimeout: s.Duration("delivery_timeout"),
		GroupProtocol:   GroupProtocol(strings.ToLower(s.String("group_protocol"))),
		Assignor:        Assignor(strings.ToLower(s.String("assignor"))),
		SessionTimeout:  s.Duration("session_timeout"),
		RefreshInterval: s.Duration("refresh_interval"),

		DialTimeout:         s.Duration("dial_timeout"),
		RequestTimeout:      s.Duration("request_timeout"),
		RetryBackoff:        s.Duration("retry_backoff"),
		Acks:                Acks(strings.ToLower(s.String("acks"))),
		DisableIdempotence:  s.Bool("disable_idempotence"),
		HeartbeatInterval:   s.Duration("heartbeat_interval"),
		InstanceID:          s.String("instance_id"),
		FetchMinBytes:       s.Int("fetch_min_bytes"),
		FetchMaxBytes:       s.Int("fetch_max_bytes"),
		FetchPartitionBytes: s.Int("fetch_partition_bytes"),
		Rack:                s.String("rack"),
	}
	if retries := s.Int("retries"); u.Query().Has("retries") {
		cfg.Retries = &retries
	}
	cfg.TLS, cfg.SASL.AllowCleartext = s.TLS()
	if strings.Trim(u.Path, "/") != "" {
		s.Fail("a Kafka URL has no path; topics are named by senders and consumers")
	}
	return cfg, s.Err()
}
