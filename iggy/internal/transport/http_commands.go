package transport

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/mapping"
	"github.com/waybill-go/waybill/internal/wait"
)

// SizeOverHTTP is the most that a message adds to a request. It includes room for the JSON around the
// messages.
func SizeOverHTTP(m *broker.Message) int {
	const syntax = 128
	return base64.StdEncoding.EncodedLen(mapping.Size(m)) + syntax
}

// doOnTopics makes a request to a path under the stream's topics.
func (c *httpConn) doOnTopics(ctx context.Context, r *request, reply any) error {
	stream, err := pathSegment("stream", c.server.Stream)
	if err != nil {
		return err
	}
	r.path = "/streams" + stream + "/topics" + r.path
	return c.do(ctx, r, reply)
}

// doOnTopic makes a request to a path under one topic. Iggy 0.9 can't serve a partition for a moment
// after creating it, so a request that it refuses for that reason is retried.
func (c *httpConn) doOnTopic(ctx context.Context, topic string, r *request, reply any) error {
	name, err := pathSegment("topic", topic)
	if err != nil {
		return err
	}
	path := name + r.path
	for pause := 5 * time.Millisecond; ; pause *= 2 {
		r.path = path
		err := c.doOnTopics(ctx, r, reply)
		notReady := hasCode(err, codeNotAccepted) || r.method == http.MethodGet && hasCode(err, codeNotReady)
		if !notReady || pause > 2*time.Second {
			return err
		}
		r.written = false
		if err := wait.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func get(format string, args ...any) *request {
	return &request{method: http.MethodGet, path: fmt.Sprintf(format, args...)}
}

func post(path string, body object) *request {
	return &request{method: http.MethodPost, path: path, body: marshal(body)}
}

// A namedList is a reply that lists topics or groups.
type namedList []struct{ Name string }

func (l namedList) names() (names []string) {
	for _, item := range l {
		names = append(names, item.Name)
	}
	return names
}

func (c *httpConn) Topic(ctx context.Context, name string) (Topic, error) {
	return c.server.topicWithRecovery(ctx, c, name)
}

func (c *httpConn) rawTopic(ctx context.Context, name string) (Topic, error) {
	var reply struct {
		Created    int64 `json:"created_at"`
		Partitions []struct {
			ID      uint32
			Size    string
			Current uint64 `json:"current_offset"`
			Count   uint64 `json:"messages_count"`
		}
		Options map[string]struct{ Value any }
	}
	err := c.doOnTopic(ctx, name, get(""), &reply)
	topic := newTopic(reply.Created, len(reply.Partitions))
	for _, p := range reply.Partitions {
		err = errors.Join(err, topic.setPartition(p.ID, p.Current, p.Count, parseSize(p.Size)))
	}
	if o := reply.Options; o != nil {
		topic.Options = &Options{Writes: o["messages_required_to_save"].Value == "1", Syncs: o["enforce_fsync"].Value == "true"}
	}
	return topic, err
}

// parseSize reads a size such as "1.5 MiB", closely enough for an estimate. It is 0 if it can't.
func parseSize(text string) uint64 {
	number, unit, _ := strings.Cut(text, " ")
	size, err := strconv.ParseFloat(number, 64)
	if err != nil || unit == "" {
		return 0
	}
	return uint64(math.Ldexp(size, 10*(strings.IndexByte("KMGTPE", unit[0])+1)))
}

func (c *httpConn) Topics(ctx context.Context) ([]string, error) {
	var topics namedList
	err := c.doOnTopics(ctx, get(""), &topics)
	return topics.names(), err
}

func (c *httpConn) CreateStream(ctx context.Context) error {
	return ignoreCodes(c.do(ctx, post("/streams", object{"name": c.server.Stream}), nil), codeStreamExists)
}

func (c *httpConn) CreateTopic(ctx context.Context, name string, partitions uint32, durable bool) error {
	const serverDefault = 0
	topic := object{
		"name": name, "partitions_count": partitions,
		"compression_algorithm": "none", "message_expiry": serverDefault, "max_topic_size": serverDefault,
	}
	if durable {
		topic["options"] = object{"messages_required_to_save": "1", "enforce_fsync": "true"}
	}
	var reply struct{ Options *struct{} }
	err := c.doOnTopics(ctx, post("", topic), &reply)
	if reply.Options != nil {
		c.server.isV09.Store(true)
	}
	return ignoreCodes(err, codeTopicExists)
}

func (c *httpConn) Send(ctx context.Context, p broker.Partition, messages []*broker.Message) (int64, error) {
	return c.sendWithID(ctx, p, messages, messageID{})
}

func (c *httpConn) sendWithID(ctx context.Context, p broker.Partition, messages []*broker.Message, id messageID) (int64, error) {
	// A send never logs in again, because a rejected login may mean a restart, after which the next
	// message must be a canary.
	r := &request{method: http.MethodPost, path: "/messages", body: sendBody(p.ID, messages, id), sameLogin: true}
	var reply struct {
		Confirmations []struct {
			First int64 `json:"base_offset"`
		}
	}
	err := c.doOnTopic(ctx, p.Topic, r, &reply)
	switch {
	case err != nil && r.written:
		err = sendError(err)
	case err == nil && len(reply.Confirmations) == 1:
		return reply.Confirmations[0].First, nil
	}
	return broker.UnknownOffset, err
}

// sendBody builds a send's JSON without encoding/json, to save a copy. Every string in it is base64,
// which needs no escapes.
func sendBody(partition int32, messages []*broker.Message, id messageID) []byte {
	size := 0
	for _, m := range messages {
		size += SizeOverHTTP(m)
	}
	body := make([]byte, 0, size)
	add := func(syntax string, data []byte) {
		body = base64.StdEncoding.AppendEncode(append(body, syntax...), data)
	}
	add(`{"partitioning":{"kind":"partition_id","value":"`, le.AppendUint32(nil, uint32(partition)))
	var payload, block []byte
	before := `"},"messages":[{"payload":"`
	if id != (messageID{}) {
		before = `"},"messages":[{"id":"` + id.uuid() + `","payload":"`
	}
	for _, m := range messages {
		payload, block = mapping.Encode(block[:0], m)
		add(before, payload)
		if len(block) > 0 {
			add(`","user_headers":"`, block)
		}
		before = `"},{"payload":"`
	}
	return append(body, `"}]}`...)
}

func (c *httpConn) Flush(ctx context.Context, p broker.Partition, fsync bool) error {
	r := get("/messages/flush/%d/%t", p.ID, fsync)
	r.sameLogin = true // a proxy's connection outlives a restart, but the token doesn't
	return c.doOnTopic(ctx, p.Topic, r, nil)
}

func (c Consumer) query(p broker.Partition) string {
	return fmt.Sprintf("consumer_id=%s&partition_id=%d", url.QueryEscape(c.Name), p.ID)
}

func (c *httpConn) Offset(ctx context.Context, consumer Consumer, p broker.Partition) (int64, error) {
	reply := struct {
		Last int64 `json:"stored_offset"`
	}{-1}
	err := c.doOnTopic(ctx, p.Topic, get("/consumer-offsets?%s", consumer.query(p)), &reply)
	return reply.Last, ignoreCodes(err, codeNotFound)
}

func (c *httpConn) StoreOffset(ctx context.Context, consumer Consumer, p broker.Partition, last int64) error {
	body := marshal(object{"consumer_id": consumer.Name, "partition_id": p.ID, "offset": last})
	return c.doOnTopic(ctx, p.Topic, &request{method: http.MethodPut, path: "/consumer-offsets", body: body}, nil)
}

func (c *httpConn) DeleteOffset(ctx context.Context, consumer Consumer, p broker.Partition) error {
	name, err := escapeSegment("group", consumer.Name)
	if err != nil {
		return err
	}
	path := fmt.Sprintf("/consumer-offsets%s?partition_id=%d", name, p.ID)
	return ignoreCodes(c.doOnTopic(ctx, p.Topic, &request{method: http.MethodDelete, path: path}, nil), codeNoOffset)
}

func (c *httpConn) Groups(ctx context.Context, topic string) ([]string, error) {
	var groups namedList
	err := c.doOnTopic(ctx, topic, get("/consumer-groups"), &groups)
	return groups.names(), err
}

func (c *httpConn) CreateGroup(ctx context.Context, topic, name string) error {
	return ignoreCodes(c.doOnTopic(ctx, topic, post("/consumer-groups", object{"name": name}), nil), codeGroupExists)
}

// DeleteGroup deletes by name, because Iggy 0.8 gives a deleted group's id to the next group.
func (c *httpConn) DeleteGroup(ctx context.Context, topic, name string) error {
	path, err := escapeSegment("group", name)
	if err != nil {
		return err
	}
	r := &request{method: http.MethodDelete, path: "/consumer-groups" + path}
	return ignoreCodes(c.doOnTopic(ctx, topic, r, nil), codeNoGroup, codeNoGroupName)
}
