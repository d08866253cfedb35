package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
	"github.com/segmentio/kafka-go/protocol/saslauthenticate"
	"github.com/segmentio/kafka-go/protocol/saslhandshake"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
)

// minVersions has the first versions that support transactions, batches in format 2, and SaslAuthenticate.
var minVersions = map[protocol.ApiKey]int16{
	protocol.Produce: 3, protocol.Fetch: 4, protocol.ListOffsets: 2, protocol.Metadata: 4,
	protocol.OffsetFetch: 2, protocol.SaslHandshake: 1,
}

// maxVersions has the highest versions that we send, where those differ from kafka-go's.
var maxVersions = map[protocol.ApiKey]int16{
	protocol.Produce: produceVersion, protocol.Heartbeat: 3, protocol.Metadata: 12, protocol.Fetch: 16, protocol.ListOffsets: 7,
	protocol.OffsetForLeaderEpoch: 4, protocol.OffsetCommit: 10, protocol.OffsetFetch: 7,
}

// handshake agrees on versions, and logs in if there is a mechanism.
func (c *conn) handshake(ctx context.Context, address string, mechanism sasl.Mechanism) error {
	reply, err := roundTrip[kmsg.ApiVersionsResponse](ctx, c, new(apiversions.Request))
	if err != nil {
		return err
	}
	c.versions = map[protocol.ApiKey]int16{}
	for _, offer := range reply.ApiKeys {
		key := protocol.ApiKey(offer.ApiKey)
		version := min(offer.MaxVersion, cmp.Or(maxVersions[key], key.MaxVersion()))
		if version >= max(offer.MinVersion, key.MinVersion(), minVersions[key]) {
			c.versions[key] = version
		}
	}
	if err := CodeError(reply.ErrorCode); err != nil || mechanism == nil {
		return err
	}
	host, port, _ := net.SplitHostPort(address)
	number, _ := strconv.Atoi(port)
	return c.login(sasl.WithMetadata(ctx, &sasl.Metadata{Host: host, Port: number}), mechanism)
}

func (c *conn) login(ctx context.Context, mechanism sasl.Mechanism) error {
	offer, err := roundTrip[kmsg.SASLHandshakeResponse](ctx, c, &saslhandshake.Request{Mechanism: mechanism.Name()})
	if err != nil {
		return err
	}
	if err := CodeError(offer.ErrorCode); err != nil {
		return fmt.Errorf("SASL %s, where the server offers %q: %w", mechanism.Name(), offer.SupportedMechanisms, err)
	}
	session, answer, err := mechanism.Start(ctx)
	if err != nil {
		return fmt.Errorf("SASL %s: %w", mechanism.Name(), err)
	}
	for done := false; !done; {
		sent := time.Now()
		reply, err := roundTrip[kmsg.SASLAuthenticateResponse](ctx, c, &saslauthenticate.Request{AuthBytes: answer})
		if err != nil {
			return err
		}
		if err := CodeErrorWithMessage(reply.ErrorCode, reply.ErrorMessage); err != nil {
			return err
		}
		if reply.SessionLifetimeMillis > 0 {
			// The server cuts a connection that is used past this time, so a new one takes over before.
			c.loginEnds = sent.Add(time.Duration(min(reply.SessionLifetimeMillis, 1<<40)) * time.Millisecond / 4 * 3)
		}
		if done, answer, err = session.Next(ctx, reply.SASLAuthBytes); err != nil {
			return errors.Join(broker.ErrAuth, err)
		}
	}
	return nil
}
