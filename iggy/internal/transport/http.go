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

// SizeOverHTTP is the most that a message adds to a request, with the rest of the request thrown in.
func SizeOverHTTP(m *broker.Message) int {
	const syntax = 128
	return base64.StdEncoding.EncodedLen(mapping.Size(m)) + syntax
}

// onTopics makes a request to a path under the stream's topics.
func (h *session) onTopics(ctx context.Context, r *request, reply any) error {
	stream, err := segment("stream", h.server.Stream)
	if err != nil {
		return err
	}
	r.path = "/streams" + stream + "/topics" + r.path
	return h.do(ctx, r, reply)
}

// onTopic makes a request to a path under one topic. Iggy 0.9 can't serve a partition
// for a moment after it is created, so what it hasn't acted on is tried again.
func (h *session) onTopic(ctx context.Context, topic string, r *request, reply any) error {
	name, err := segment("topic", topic)
	if err != nil {
		return err
	}
	path := name + r.path
	for pause := 5 * time.Millisecond; ; pause *= 2 {
		r.path = path
		err := h.onTopics(ctx, r, reply)
		early := hasCode(err, codeNotAccepted) || r.method == http.MethodGet && hasCode(err, codeNotReady)
		if !early || pause > 2*time.Second {
			return err
		}
		r.begun = false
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

// A list is a reply of things with names.
type list []struct{ Name string }

func (l list) names() (names []string) {
	for _, item := range l {
		names = append(names, item.Name)
	}
	return names
}

func (h *session) Topic(ctx context.Context, name string) (Topic, error) {
	return h.server.topic(ctx, h, name)
}

func (h *session) describe(ctx context.Context, name string) (Topic, error) {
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
	err := h.onTopic(ctx, name, get(""), &reply)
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

func (h *session) Topics(ctx context.Context) ([]string, error) {
	var topics list
	err := h.onTopics(ctx, get(""), &topics)
	return topics.names(), err
}

func (h *session) CreateStream(ctx context.Context) error {
	return unless(h.do(ctx, post("/streams", object{"name": h.server.Stream}), nil), codeStreamExists)
}

func (h *session) CreateTopic(ctx context.Context, name string, partitions uint32, durable bool) error {
	const serverDefault = 0
	topic := object{
		"name": name, "partitions_count": partitions,
		"compression_algorithm": "none", "message_expiry": serverDefault, "max_topic_size": serverDefault,
	}
	if durable {
		topic["options"] = object{"messages_required_to_save": "1", "enforce_fsync": "true"}
	}
	var reply struct{ Options *struct{} }
	err := h.onTopics(ctx, post("", topic), &reply)
	if reply.Options != nil {
		h.server.next.Store(true)
	}
	return unless(err, codeTopicExists)
}

func (h *session) Send(ctx context.Context, p broker.Partition, messages []*broker.Message) (int64, error) {
	return h.send(ctx, p, messages, messageID{})
}

func (h *session) send(ctx context.Context, p broker.Partition, messages []*broker.Message, id messageID) (int64, error) {
	// A new login may mean a restart, after which the next message must be a trial.
	r := &request{method: http.MethodPost, path: "/messages", body: sendBody(p.ID, messages, id), sameLogin: true}
	var reply struct {
		Confirmations []struct {
			First int64 `json:"base_offset"`
		}
	}
	err := h.onTopic(ctx, p.Topic, r, &reply)
	switch {
	case err != nil && r.begun:
		err = outcome(err)
	case err == nil && len(reply.Confirmations) == 1:
		return reply.Confirmations[0].First, nil
	}
	return broker.UnknownOffset, err
}

// sendBody is written by hand to spare a copy. Every string in it is base64, which needs no escapes.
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
		if add(before, payload); len(block) > 0 {
			add(`","user_headers":"`, block)
		}
		before = `"},{"payload":"`
	}
	return append(body, `"}]}`...)
}

func (h *session) Flush(ctx context.Context, p broker.Partition, fsync bool) error {
	r := get("/messages/flush/%d/%t", p.ID, fsync)
	r.sameLogin = true // a proxy's connection outlives a restart, but the token doesn't
	return h.onTopic(ctx, p.Topic, r, nil)
}

func (c Consumer) query(p broker.Partition) string {
	return fmt.Sprintf("consumer_id=%s&partition_id=%d", url.QueryEscape(c.Name), p.ID)
}

func (h *session) Offset(ctx context.Context, who Consumer, p broker.Partition) (int64, error) {
	reply := struct {
		Last int64 `json:"stored_offset"`
	}{-1}
	err := h.onTopic(ctx, p.Topic, get("/consumer-offsets?%s", who.query(p)), &reply)
	return reply.Last, unless(err, codeNotFound)
}

func (h *session) StoreOffset(ctx context.Context, who Consumer, p broker.Partition, last int64) error {
	body := marshal(object{"consumer_id": who.Name, "partition_id": p.ID, "offset": last})
	return h.onTopic(ctx, p.Topic, &request{method: http.MethodPut, path: "/consumer-offsets", body: body}, nil)
}

func (h *session) DeleteOffset(ctx context.Context, who Consumer, p broker.Partition) error {
	name, err := escape("group", who.Name)
	if err != nil {
		return err
	}
	path := fmt.Sprintf("/consumer-offsets%s?partition_id=%d", name, p.ID)
	return unless(h.onTopic(ctx, p.Topic, &request{method: http.MethodDelete, path: path}, nil), codeNoOffset)
}

func (h *session) Groups(ctx context.Context, topic string) ([]string, error) {
	var groups list
	err := h.onTopic(ctx, topic, get("/consumer-groups"), &groups)
	return groups.names(), err
}

func (h *session) CreateGroup(ctx context.Context, topic, name string) error {
	return unless(h.onTopic(ctx, topic, post("/consumer-groups", object{"name": name}), nil), codeGroupExists)
}

// DeleteGroup goes by name, as Iggy 0.8 gives a deleted group's id to the next one.
func (h *session) DeleteGroup(ctx context.Context, topic, name string) error {
	path, err := escape("group", name)
	if err != nil {
		return err
	}
	r := &request{method: http.MethodDelete, path: "/consumer-groups" + path}
	return unless(h.onTopic(ctx, topic, r, nil), codeNoGroup, codeNoGroupName)
}
