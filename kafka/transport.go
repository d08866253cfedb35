package kafka

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// transport implements rpc.Transport with a franz-go client.
type transport struct{ client *client }

func (t transport) Metadata(ctx context.Context, request *kmsg.MetadataRequest) (*kmsg.MetadataResponse, error) {
	reply, err := request.RequestWith(ctx, t.client)
	return reply, classify(err)
}

func (t transport) ToNode(ctx context.Context, node int32, request kmsg.Request) (kmsg.Response, error) {
	if fetch, ok := request.(*kmsg.FetchRequest); ok && rpc.MaxVersion(fetch) < fetch.MaxVersion() {
		request = fetchByName{fetch}
	}
	reply, err := t.client.Broker(int(node)).Request(ctx, request)
	if err != nil && kindOf(err) == nil && ctx.Err() == nil {
		// franz-go has errors of its own, such as for a server that has just left the cluster. They pass with
		// time.
		return nil, fmt.Errorf("%w: server %d: %s", broker.ErrUnavailable, node, err.Error())
	}
	return reply, classify(err)
}

func (t transport) ToGroup(ctx context.Context, _ string, request kmsg.Request, read func(kmsg.Response) error) error {
	reply, err := t.client.Request(ctx, request)
	if err != nil {
		return classify(err)
	}
	return read(reply)
}

// fetchByName is a fetch for topics whose ids are unknown. It limits franz-go to the versions that take names.
type fetchByName struct{ *kmsg.FetchRequest }

func (f fetchByName) MaxVersion() int16 { return rpc.MaxVersion(f.FetchRequest) }

// Timeout and SetTimeout implement kmsg.TimeoutRequest, so that franz-go allows for the fetch's long poll.
func (f fetchByName) Timeout() int32     { return f.MaxWaitMillis }
func (f fetchByName) SetTimeout(n int32) { f.MaxWaitMillis = n }
