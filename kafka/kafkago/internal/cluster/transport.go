package cluster

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/kafka/internal/logs"
)

var _ logs.Transport = (*Cluster)(nil)

// A modernRequest is one of kmsg's. kafka-go's own stop short of the versions
// that have topic ids, leader epochs and stable offsets.
type modernRequest struct{ kmsg.Request }

func (r modernRequest) ApiKey() protocol.ApiKey { return protocol.ApiKey(r.Key()) } //nolint:revive // kafka-go's spelling

func (r modernRequest) write(c *conn, version int16) error {
	r.SetVersion(min(version, logs.LastVersion(r.Request)))
	_, err := c.socket.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.clientID)).AppendRequest(nil, r.Request, c.requestID))
	return err
}

// A rawReply is a reply's body, which is decoded where it lies.
type rawReply []byte

func (r rawReply) to(request kmsg.Request) (kmsg.Response, error) {
	reply, body := request.ResponseKind(), []byte(r)
	if reply.IsFlexible() {
		body = bytes.TrimPrefix(body, []byte{0}) // the header's count of tags
	}
	if reply.ReadFrom(body) != nil {
		return nil, errors.Join(kindOfFailure(errNotKafka), errNotKafka)
	}
	return reply, nil
}

// Metadata implements logs.Transport.
func (c *Cluster) Metadata(ctx context.Context, request *kmsg.MetadataRequest) (*kmsg.MetadataResponse, error) {
	raw, err := callAny[rawReply](ctx, c, modernRequest{request})
	if err != nil {
		return nil, err
	}
	response, err := raw.to(request)
	if err != nil {
		return nil, err
	}
	reply := response.(*kmsg.MetadataResponse)
	c.learn(reply.Brokers)
	return reply, nil
}

// ToNode implements logs.Transport.
func (c *Cluster) ToNode(ctx context.Context, node int32, request kmsg.Request) (kmsg.Response, error) {
	var hold time.Duration
	if fetch, ok := request.(*kmsg.FetchRequest); ok {
		hold = time.Duration(fetch.MaxWaitMillis) * time.Millisecond
	}
	raw, err := Call[rawReply](ctx, c, c.addressOf(node), modernRequest{request}, hold)
	if err != nil {
		return nil, err
	}
	return raw.to(request)
}

// ToGroup implements logs.Transport.
func (c *Cluster) ToGroup(ctx context.Context, group string, request kmsg.Request, read func(kmsg.Response) error) error {
	_, err := callGroup(ctx, c, group, modernRequest{request}, 0, func(raw *rawReply) error {
		reply, err := raw.to(request)
		if err != nil {
			return err
		}
		return read(reply)
	})
	return err
}
