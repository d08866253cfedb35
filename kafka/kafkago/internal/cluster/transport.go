package cluster

import (
	"context"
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

// Metadata implements logs.Transport.
func (c *Cluster) Metadata(ctx context.Context, request *kmsg.MetadataRequest) (*kmsg.MetadataResponse, error) {
	response, err := callAny[kmsg.Response](ctx, c, modernRequest{request})
	if err != nil {
		return nil, err
	}
	reply := (*response).(*kmsg.MetadataResponse)
	c.learn(reply.Brokers)
	return reply, nil
}

// ToNode implements logs.Transport.
func (c *Cluster) ToNode(ctx context.Context, node int32, request kmsg.Request) (kmsg.Response, error) {
	var hold time.Duration
	if fetch, ok := request.(*kmsg.FetchRequest); ok {
		hold = time.Duration(fetch.MaxWaitMillis) * time.Millisecond
	}
	reply, err := Call[kmsg.Response](ctx, c, c.addressOf(node), modernRequest{request}, hold)
	if err != nil {
		return nil, err
	}
	return *reply, nil
}

// ToGroup implements logs.Transport.
func (c *Cluster) ToGroup(ctx context.Context, group string, request kmsg.Request, read func(kmsg.Response) error) error {
	_, err := callGroup(ctx, c, group, modernRequest{request}, 0, func(reply *kmsg.Response) error { return read(*reply) })
	return err
}
