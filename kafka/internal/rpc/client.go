// Package rpc makes the Kafka requests about metadata and offsets. Both Kafka backends use it, each with a
// Transport over its own connections.
//
//   - client.go has the Transport, and the Client that the backends embed.
//   - metadata.go finds topics and their partitions' leaders.
//   - bounds.go lists the first and last offsets, and those at a time.
//   - locate.go checks a position against the log's leader epochs.
//   - checkpoint.go reads a group's offsets, and commit.go stores them.
//   - group.go asks which partitions a group's other members have.
//   - retry.go has the errors, and the rules for trying again.
package rpc

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Transport sends requests to a cluster. It wraps its failures in the errors of package broker.
type Transport interface {
	// Metadata asks any server.
	Metadata(ctx context.Context, request *kmsg.MetadataRequest) (*kmsg.MetadataResponse, error)
	// ToNode asks a server that Metadata has named, once.
	ToNode(ctx context.Context, node int32, request kmsg.Request) (kmsg.Response, error)
	// ToGroup asks the group's coordinator. It passes the reply to read, and returns read's error.
	ToGroup(ctx context.Context, group string, request kmsg.Request, read func(kmsg.Response) error) error
}

// MaxVersion returns the highest version in which the request can be sent. That is lower than usual if a
// topic's id is unknown, since the later versions have no names.
func MaxVersion(request kmsg.Request) int16 {
	switch r := request.(type) {
	case *kmsg.FetchRequest:
		if slices.ContainsFunc(r.Topics, func(t kmsg.FetchRequestTopic) bool { return t.TopicID == [16]byte{} }) {
			return 12
		}
	case *kmsg.OffsetCommitRequest:
		if slices.ContainsFunc(r.Topics, func(t kmsg.OffsetCommitRequestTopic) bool { return t.TopicID == [16]byte{} }) {
			return 9
		}
	}
	return request.MaxVersion()
}

// A Client has the methods of broker.Broker and broker.Locator that deal with offsets.
type Client struct {
	transport Transport
	backoff   time.Duration
}

// New returns a Client that pauses for at least backoff before it tries again.
func New(transport Transport, backoff time.Duration) *Client { return &Client{transport, backoff} }
