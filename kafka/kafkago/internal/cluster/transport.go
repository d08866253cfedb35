package cluster

import (
	"context"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

var _ rpc.Transport = (*Cluster)(nil)

// A kmsgRequest is a request of franz-go's package kmsg. kafka-go's own types lack the versions that have
// topic ids, leader epochs and stable offsets.
type kmsgRequest struct{ kmsg.Request }

func (r kmsgRequest) ApiKey() protocol.ApiKey { return protocol.ApiKey(r.Key()) } //nolint:revive // kafka-go's spelling

func (r kmsgRequest) write(c *conn, version int16) error {
	r.SetVersion(min(version, rpc.MaxVersion(r.Request)))
	_, err := c.socket.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.clientID)).AppendRequest(nil, r.Request, c.requestID))
	return err
}

// Metadata implements rpc.Transport.
func (c *Cluster) Metadata(ctx context.Context, request *kmsg.MetadataRequest) (*kmsg.MetadataResponse, error) {
	response, err := callAny[kmsg.Response](ctx, c, kmsgRequest{request})
	if err != nil {
		return nil, err
	}
	reply := (*response).(*kmsg.MetadataResponse)
	c.updateServers(reply.Brokers)
	return reply, nil
}

// ToNode implements rpc.Transport.
func (c *Cluster) ToNode(ctx context.Context, node int32, request kmsg.Request) (kmsg.Response, error) {
	var maxWait time.Duration
	if fetch, ok := request.(*kmsg.FetchRequest); ok {
		maxWait = time.Duration(fetch.MaxWaitMillis) * time.Millisecond
	}
	reply, err := Call[kmsg.Response](ctx, c, c.addressOf(node), kmsgRequest{request}, maxWait)
	if err != nil {
		return nil, err
	}
	return *reply, nil
}

// ToGroup implements rpc.Transport.
func (c *Cluster) ToGroup(ctx context.Context, group string, request kmsg.Request, read func(kmsg.Response) error) error {
	_, err := callGroup(ctx, c, group, kmsgRequest{request}, 0, func(reply *kmsg.Response) error { return read(*reply) })
	return err
}
