package transport

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"io"
	"math/big"
	"slices"
	"sort"
	"strings"

	"github.com/waybill-go/waybill/broker"
)

// A modelLog is one partition of Iggy 0.8, down to the bytes of its log. Each send is flushed.
type modelLog struct {
	segments    []*modelSegment
	segmentSize int
	next, clock int64
	count       int64 // of messages, as the server counts them
	restarts    int64
	// parts counts the crashes that have left part of a message, and lastPart is the offset of the last.
	parts, lastPart int64
}

type modelSegment struct {
	start int64
	log   []byte
	index []modelEntry
}

type modelEntry struct {
	offset, time int64
	end          int
}

func (m *modelLog) active() *modelSegment { return m.segments[len(m.segments)-1] }

func (m *modelLog) append(id messageID, values ...[]byte) {
	s := m.active()
	m.clock += 5000
	for _, value := range values {
		var h messageHeader
		copy(h[idAt:], id[:])
		le.PutUint64(h[offsetAt:], uint64(m.next))
		le.PutUint64(h[timeAt:], uint64(m.clock))
		le.PutUint32(h[payloadLengthAt:], uint32(len(value)))
		record := slices.Concat(h[:], value)
		le.PutUint32(record, crc32.ChecksumIEEE(record[idAt:]))
		s.log = append(s.log, record...)
		s.index = append(s.index, modelEntry{m.next, m.clock, len(s.log)})
		m.next, m.count, id = m.next+1, m.count+1, messageID{}
	}
}

// rotate leaves out segments so small that they end with a torn write.
func (m *modelLog) rotate() {
	if len(m.active().log) >= m.segmentSize && len(m.active().index) > 1 && (m.parts == 0 || m.next > m.lastPart+5) {
		m.segments = append(m.segments, &modelSegment{start: m.next})
	}
}

// crash writes all of a batch's bytes but the last few, none of its entries, and restarts.
func (m *modelLog) crash(cut int, unindexed ...[]byte) {
	s := m.active()
	entries, length := len(s.index), len(s.log)
	m.append(messageID{}, unindexed...)
	s.index, s.log = s.index[:entries], s.log[:max(len(s.log)-cut, length)]
	m.next, m.count, m.clock, m.restarts = 0, 0, m.clock+1e5, m.restarts+1
	for _, s := range m.segments {
		if n := len(s.index); n > 0 {
			m.next = s.index[n-1].offset + 1
			m.count += m.next - s.start
		} else if len(s.log) > 0 {
			m.next = s.start + 1
		}
	}
	if cut > 0 && len(s.log) > length {
		m.parts, m.lastPart = m.parts+1, m.next
	}
}

func (s *modelSegment) bytes(from, to int) []byte {
	if from == 0 {
		return s.log[:s.index[to-1].end]
	}
	return s.log[s.index[from-1].end:s.index[to-1].end]
}

// records splits bytes as the server does, up to the first message that doesn't fit.
func records(data []byte) (list [][]byte) {
	for len(data) >= messageHeaderSize && (*messageHeader)(data).size() <= int64(len(data)) {
		size := (*messageHeader)(data).size()
		list, data = append(list, data[:size]), data[size:]
	}
	return list
}

// poll returns the bytes that it reads of each segment, and the number of their entries.
func (m *modelLog) poll(q Query) (parts [][]byte, n int, err error) {
	for i, s := range m.segments {
		from := int(max(q.From-s.start, 0))
		switch {
		case n == q.Count:
			return parts, n, nil
		case q.fromTime == 0 && i+1 < len(m.segments) && m.segments[i+1].start <= q.From:
			continue
		case q.fromTime != 0:
			from = sort.Search(len(s.index), func(i int) bool { return s.index[i].time >= q.fromTime })
			same := sort.Search(len(s.index), func(i int) bool { return s.index[i].time > q.fromTime }) - from
			if from == len(s.index) {
				continue
			} else if from > 0 {
				from += same / 2
			}
		case from >= len(s.index):
			return parts, n, nil
		}
		to := min(from+q.Count-n, len(s.index))
		for j, record := range records(s.bytes(from, to)) {
			switch {
			case q.fromTime != 0:
			case (*messageHeader)(record).offsetAndTime().Offset != s.start+int64(from+j):
				return nil, 0, newServerError(codeBadOffset, "")
			case le.Uint32(record) != crc32.ChecksumIEEE(record[idAt:]):
				return nil, 0, newServerError(codeBadChecksum, "")
			}
		}
		parts, n = append(parts, s.bytes(from, to)), n+to-from
	}
	return parts, n, nil
}

// A modelConn passes the model's replies through one transport's decoder.
type modelConn struct {
	Conn
	*modelLog
	server   *Server
	overHTTP bool
}

func (l modelConn) generation() int64                                   { return l.restarts }
func (l modelConn) Flush(context.Context, broker.Partition, bool) error { return nil }

func (l modelConn) Topic(ctx context.Context, name string) (Topic, error) {
	return l.server.topicWithRecovery(ctx, l, name)
}

func (l modelConn) rawTopic(context.Context, string) (Topic, error) {
	topic := newTopic(1, 1)
	return topic, topic.setPartition(0, uint64(max(l.next-1, 0)), uint64(l.count), 0)
}

func (l modelConn) sendWithID(_ context.Context, _ broker.Partition, messages []*broker.Message, id messageID) (int64, error) {
	var values [][]byte
	for _, m := range messages {
		values = append(values, m.Value)
	}
	l.append(id, values...)
	l.rotate()
	return broker.UnknownOffset, nil
}

func (l modelConn) rawPoll(_ context.Context, _ Consumer, p broker.Partition, q Query) (Page, error) {
	parts, n, err := l.poll(q)
	current := max(l.next-1, 0)
	if err != nil {
		return Page{}, err
	}
	if !l.overHTTP {
		reply := le.AppendUint32(le.AppendUint64(le.AppendUint32(nil, 0), uint64(current)), uint32(n))
		reply = append(reply, slices.Concat(parts...)...)
		page, _, err := decodePollReply(&io.LimitedReader{R: bytes.NewReader(reply), N: int64(len(reply))}, p, q)
		if err != nil {
			return Page{}, err
		}
		return page, nil
	}
	var messages []string
	for _, part := range parts {
		for _, record := range records(part) {
			h, id := (*messageHeader)(record), slices.Clone(record[idAt:offsetAt])
			slices.Reverse(id)
			messages = append(messages, fmt.Sprintf(`{"header":{"id":%d,"offset":%d,"timestamp":%d},"payload":%q}`, new(big.Int).SetBytes(id),
				uint64(h.offsetAndTime().Offset), uint64(h.offsetAndTime().Time), base64.StdEncoding.EncodeToString(record[messageHeaderSize:][:h.payloadLength()])))
		}
	}
	reply := pageReader{partition: p, query: q}
	text := fmt.Sprintf(`{"current_offset":%d,"messages":[%s]}`, current*int64(min(n, 1)), strings.Join(messages, ","))
	if err := reply.read(strings.NewReader(text), int64(len(text)), new(bytes.Buffer)); err != nil || reply.err != nil {
		return Page{}, errMalformed
	}
	return reply.Page, nil
}

// String lists each entry's offset and size, and the messages that show under it.
func (m *modelLog) String() string {
	var text strings.Builder
	for _, s := range m.segments {
		fmt.Fprintf(&text, "\nsegment %d:", s.start)
		for i, e := range s.index {
			fmt.Fprintf(&text, " %d(%d)", e.offset, len(s.bytes(i, i+1)))
			if list := records(s.bytes(i, i+1)); len(list) != 1 || len(list[0]) < len(s.bytes(i, i+1)) {
				text.WriteString("[")
				for _, record := range list {
					fmt.Fprintf(&text, " %d(%d)@%d", (*messageHeader)(record).offsetAndTime().Offset, len(record), (*messageHeader)(record).offsetAndTime().Time%1e9)
				}
				text.WriteString("]")
			}
		}
	}
	return text.String()
}
