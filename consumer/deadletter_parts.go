package consumer

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/sender"
)

// A letter that its topic doesn't take is packed into a body, which is stored in parts. Then
// comes a head, which says where the parts are, and takes the letter's place among those of its key.
// So a reader keeps no state: it ignores parts, orphans too, and goes back for them when it meets a head.

const (
	maxPartBytes = 512 << 10
	minPartBytes = 64
	// maxBodyBytes bounds a reader's memory. The largest message that a client takes fits.
	maxBodyBytes = 1 << 30
)

// partInfo says that a record's value is the bytes of a body from At on.
type partInfo struct {
	ID string `json:"id"`
	At int    `json:"at"`
}

// headInfo describes a body. That is the record's value, or else in parts from the offset From of Partition on.
type headInfo struct {
	ID        string `json:"id"`
	Size      int    `json:"size"`
	CRC32     uint32 `json:"crc32"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
}

// packedLetter is the JSON of a body: an ordinary letter, with its header.
type packedLetter struct {
	Key     []byte      `json:"key"`
	Value   []byte      `json:"value"`
	Headers [][2][]byte `json:"headers"`
}

func pack(letter sender.Message) ([]byte, error) {
	packed := packedLetter{Key: letter.Key, Value: letter.Value}
	for _, h := range letter.Headers {
		packed.Headers = append(packed.Headers, [2][]byte{[]byte(h.Key), h.Value})
	}
	return json.Marshal(packed)
}

// unpack returns the letter in the body of the head m.
func unpack(m broker.Message, body []byte) (DeadLetter, error) {
	var packed packedLetter
	if err := json.Unmarshal(body, &packed); err != nil {
		return DeadLetter{}, noLetter(&m, "its body is damaged: %v", err)
	}
	m.Key, m.Value, m.Headers = packed.Key, packed.Value, nil
	for _, h := range packed.Headers {
		m.Headers = append(m.Headers, broker.Header{Key: string(h[0]), Value: h[1]})
	}
	letter, err := ParseDeadLetter(m)
	if err != nil {
		return letter, noLetter(&m, "its body holds no letter of version 1")
	}
	return letter, nil
}

// record returns a message of version 2.
func record(key, value []byte, partition *int32, info recordInfo) sender.Message {
	info.Version = 2
	header, _ := headerOf(info) // numbers and strings can't fail
	return sender.Message{Key: key, Value: value, Immutable: true, Partition: partition, Headers: []broker.Header{header}}
}

// storePacked stores a letter that the topic has refused. s sends the parts, and send the head.
func storePacked(ctx context.Context, b broker.Broker, s *sender.Sender, letter sender.Message, send func(sender.Message) error) error {
	body, err := pack(letter)
	if err != nil {
		return err
	}
	if len(body) > maxBodyBytes {
		return fmt.Errorf("%w: packed, it takes %d bytes, and the limit is %d", broker.ErrTooLarge, len(body), maxBodyBytes)
	}
	head := headInfo{ID: rand.Text(), Size: len(body), CRC32: crc32.ChecksumIEEE(body)}
	sendHead := func(key, value []byte) error { return send(record(key, value, nil, recordInfo{Head: &head})) }
	key := letter.Key
	if key == nil {
		key = []byte(head.ID)
		if err := sendHead(key, body); !errors.Is(err, broker.ErrTooLarge) {
			return err
		}
	}
	if err := storeParts(ctx, b, s, &head, body); err != nil {
		return err
	}
	if err := sendHead(key, []byte{}); !errors.Is(err, broker.ErrTooLarge) {
		return err
	}
	// No letter with so large a key fits, so they all get this one, and stay in order.
	return sendHead([]byte(digest(string(key))), []byte{})
}

// storeParts sends body in parts, and notes their place in head. It halves the parts until they
// fit, since a topic's limit is known only from its refusals.
func storeParts(ctx context.Context, b broker.Broker, s *sender.Sender, head *headInfo, body []byte) error {
	bounds, err := discovery.Require(ctx, b, s.Topic())
	if err != nil {
		return err
	}
	head.Partition = broker.CRC32.Partition([]byte(head.ID), int32(len(bounds)))
	head.From = bounds[broker.Partition{Topic: s.Topic(), ID: head.Partition}].End // not every backend's receipts have offsets
	for at, size := 0, maxPartBytes; at < len(body); {
		size = min(size, len(body)-at)
		key := fmt.Appendf(nil, "%s/%d", head.ID, at) // unique, so that compaction keeps every part
		_, err := s.Send(ctx, record(key, body[at:at+size], &head.Partition, recordInfo{Part: &partInfo{head.ID, at}}))
		switch {
		case err == nil:
			at += size
		case errors.Is(err, broker.ErrTooLarge) && size > minPartBytes:
			size /= 2
		default:
			return err
		}
	}
	return nil
}

// ReadDeadLetter unpacks a message of a dead-letter topic, and reads the parts of a large
// letter from b. Pass over a message whose error is [ErrAuxiliary]. A foreign or damaged
// one gives [ErrNoLetter].
func ReadDeadLetter(ctx context.Context, b broker.Broker, m broker.Message) (DeadLetter, error) {
	letter, err := ParseDeadLetter(m)
	if !errors.Is(err, errInParts) {
		return letter, err
	}
	info, _ := parseRecord(&m)
	head, body := info.Head, m.Value
	if head.Size > maxBodyBytes || head.Partition < 0 {
		return letter, noLetter(&m, "its header is damaged")
	}
	// In a copy of the topic the offsets differ, so the second try is from the start.
	for _, from := range []int64{head.From, 0} {
		if len(body) < head.Size {
			if body, err = readParts(ctx, b, m.Topic, head, from); err != nil {
				return letter, fmt.Errorf("dead letter %s: %w", m.Place(), err)
			}
		}
	}
	switch {
	case len(body) < head.Size:
		return letter, noLetter(&m, "its part at byte %d of %d is missing", len(body), head.Size)
	case crc32.ChecksumIEEE(body) != head.CRC32:
		return letter, noLetter(&m, "its checksum is wrong")
	}
	return unpack(m, body)
}

// readParts returns as much of head's body as it finds without a hole. It passes over a part that was stored twice.
func readParts(ctx context.Context, b broker.Broker, topic string, head *headInfo, from int64) (body []byte, err error) {
	err = scanRecords(ctx, b, broker.Partition{Topic: topic, ID: head.Partition}, from, func(info recordInfo, value []byte) bool {
		if info.Part != nil && *info.Part == (partInfo{head.ID, len(body)}) {
			body = append(body, value...)
		}
		return len(body) < head.Size
	})
	if errors.Is(err, broker.ErrUnknownPartition) {
		return nil, nil
	}
	return body, err
}
