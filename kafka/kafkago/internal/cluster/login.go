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

// oldest has the first versions that know transactions, batches in format 2 and framed logins.
var oldest = map[protocol.ApiKey]int16{
	protocol.Produce: 3, protocol.Fetch: 4, protocol.ListOffsets: 2, protocol.Metadata: 4,
	protocol.OffsetFetch: 2, protocol.SaslHandshake: 1,
}

// newest has the last versions of the messages that aren't kafka-go's own.
var newest = map[protocol.ApiKey]int16{
	protocol.Produce: produceVersion, protocol.Heartbeat: 3, protocol.Metadata: 12, protocol.Fetch: 16, protocol.ListOffsets: 7,
	protocol.OffsetForLeaderEpoch: 4, protocol.OffsetCommit: 10, protocol.OffsetFetch: 7,
}

// greet agrees on versions, and logs in if there is a mechanism.
func (c *conn) greet(ctx context.Context, address string, mechanism sasl.Mechanism) error {
	reply, err := exchange[kmsg.ApiVersionsResponse](ctx, c, new(apiversions.Request))
	if err != nil {
		return err
	}
	c.versions = map[protocol.ApiKey]int16{}
	for _, offer := range reply.ApiKeys {
		key := protocol.ApiKey(offer.ApiKey)
		version := min(offer.MaxVersion, cmp.Or(newest[key], key.MaxVersion()))
		if version >= max(offer.MinVersion, key.MinVersion(), oldest[key]) {
			c.versions[key] = version
		}
	}
	if err := Code(reply.ErrorCode); err != nil || mechanism == nil {
		return err
	}
	host, port, _ := net.SplitHostPort(address)
	number, _ := strconv.Atoi(port)
	return c.login(sasl.WithMetadata(ctx, &sasl.Metadata{Host: host, Port: number}), mechanism)
}

func (c *conn) login(ctx context.Context, mechanism sasl.Mechanism) error {
	offer, err := exchange[kmsg.SASLHandshakeResponse](ctx, c, &saslhandshake.Request{Mechanism: mechanism.Name()})
	if err != nil {
		return err
	}
	if err := Code(offer.ErrorCode); err != nil {
		return fmt.Errorf("SASL %s, where the server offers %q: %w", mechanism.Name(), offer.SupportedMechanisms, err)
	}
	session, answer, err := mechanism.Start(ctx)
	if err != nil {
		return fmt.Errorf("SASL %s: %w", mechanism.Name(), err)
	}
	for done := false; !done; {
		sent := time.Now()
		reply, err := exchange[kmsg.SASLAuthenticateResponse](ctx, c, &saslauthenticate.Request{AuthBytes: answer})
		if err != nil {
			return err
		}
		if err := Explained(reply.ErrorCode, reply.ErrorMessage); err != nil {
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
