package guest

import (
	"encoding/binary"
	"time"
)

// This file is the guest's side of docs/abi.md.

const (
	headSize   = 24
	recordSize = 56
	headerSize = 16
	nilLength  = 1<<32 - 1
)

const (
	statusDone = iota
	statusMatched
	statusFailed
	statusBadArguments
)

// The flags of an output.
const (
	keepKey = 1 << iota
	keepValue
	keepHeaders
)

var le = binary.LittleEndian

// run judges a batch from its cursor to the next hit.
func (p *program) run(batch []byte) (status uint32, output []byte) {
	defer func() {
		if value := recover(); value != nil {
			status, output = statusFailed, describePanic(value)
		}
	}()
	if err := p.setArgs(slice(batch, le.Uint64(batch[8:]))); err != nil {
		return statusBadArguments, []byte(err.Error())
	}
	head := (*[headSize]byte)(batch)
	for i, count := le.Uint32(head[0:]), le.Uint32(head[4:]); i < count; i++ {
		p.decode(batch, (*[recordSize]byte)(batch[headSize+recordSize*i:]))
		switch verdict, err := p.judge(&p.message); {
		case err != nil:
			return statusFailed, []byte(err.Error())
		case verdict.Match:
			return statusMatched, verdict.Payload
		}
		le.PutUint32(head[0:], i+1)
	}
	return statusDone, nil
}

// decode fills p.message from a record, without copying keys or values.
func (p *program) decode(batch []byte, record *[recordSize]byte) {
	msg := &p.message
	msg.declared = &p.declaration
	msg.Offset = int64(le.Uint64(record[0:]))
	msg.Time = time.Unix(int64(le.Uint64(record[8:])), int64(le.Uint32(record[16:])))
	msg.Partition = int32(le.Uint32(record[20:]))
	setString(&msg.Topic, slice(batch, le.Uint64(record[24:])))
	msg.Key = slice(batch, le.Uint64(record[32:]))
	msg.Value = slice(batch, le.Uint64(record[40:]))

	start, count := le.Uint32(record[48:]), int(le.Uint32(record[52:]))
	if count > cap(p.headers) {
		p.headers = make([]Header, count)
	}
	msg.Headers = p.headers[:count:count] // clipped, so that two outputs can each append to it
	for i := range msg.Headers {
		entry := (*[headerSize]byte)(batch[int(start)+headerSize*i:])
		setString(&msg.Headers[i].Key, slice(batch, le.Uint64(entry[0:])))
		msg.Headers[i].Value = slice(batch, le.Uint64(entry[8:]))
	}
}

// setString allocates only when the text changes, which topics and header names seldom do.
func setString(s *string, text []byte) {
	if *s != string(text) {
		*s = string(text)
	}
}

// slice returns the bytes that a span points to. Its capacity is clipped, so that a guest's
// append can't overwrite the next message.
func slice(batch []byte, span uint64) []byte {
	start, length := uint32(span), uint32(span>>32)
	if length == nilLength {
		return nil
	}
	return batch[start : start+length : start+length]
}
