package consumer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// deadLetterHeader is on all that we write to a dead-letter topic, and comes last. Its value
// is JSON with a version: deadLetterInfo for 1, and recordInfo for 2. docs/deadletters.md specifies both.
const deadLetterHeader = "waybill-dead-letter"

var (
	// ErrNoLetter means that a message of a dead-letter topic is foreign or damaged.
	ErrNoLetter = errors.New("no dead letter")
	// ErrAuxiliary means that a message of a dead-letter topic is a part of a large letter, or
	// Redrive's record of what it has sent. A reader of letters passes over it.
	ErrAuxiliary = errors.New("an auxiliary record, and no letter by itself")

	errInParts     = errors.New("stored in parts, which ReadDeadLetter reads")
	errNewerFormat = errors.New("this release reads versions 1 and 2")
)

// A DeadLetter is a message that a trigger gave up on.
type DeadLetter struct {
	// Original is the message as it was read, with its own topic, offset and time.
	Original broker.Message
	Group    string
	Attempts int
	// Reason is the error's text, cut to 1,000 characters.
	Reason string
}

// deadLetterInfo is the header of an ordinary letter, which has the original's key, value and headers.
type deadLetterInfo struct {
	Version   int       `json:"version"`
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Timestamp time.Time `json:"timestamp"`
	Group     string    `json:"group"`
	Attempts  int       `json:"attempts"`
	Reason    string    `json:"reason"`
}

// recordInfo is the header of any other record. One of its pointers is set.
type recordInfo struct {
	Version int       `json:"version"`
	Part    *partInfo `json:"part,omitempty"`
	Head    *headInfo `json:"head,omitempty"`
	Done    *doneInfo `json:"done,omitempty"`
}

func headerOf[T deadLetterInfo | recordInfo](info T) (broker.Header, error) {
	value, err := json.Marshal(info)
	return broker.Header{Key: deadLetterHeader, Value: value}, err
}

// parseRecord returns m's header. For an ordinary letter it has only the version.
func parseRecord(m *broker.Message) (info recordInfo, err error) {
	header, found := m.Header(deadLetterHeader)
	if !found {
		return info, noLetter(m, "it has no %s header", deadLetterHeader)
	}
	err = json.Unmarshal(header, &info)
	switch {
	case info.Version > 2:
		return recordInfo{}, fmt.Errorf("dead letter %s has format version %d, and %w", m.Place(), info.Version, errNewerFormat)
	case err != nil:
		return recordInfo{}, noLetter(m, "its header is damaged: %v", err)
	case info.Version == 1:
		return recordInfo{Version: 1}, nil
	case info.Version != 2 || info == recordInfo{Version: 2}:
		return recordInfo{}, noLetter(m, "its header lacks the fields of version %d", info.Version)
	}
	return info, nil
}

func noLetter(m *broker.Message, format string, args ...any) error {
	return fmt.Errorf("%s is %w: %s", m.Place(), ErrNoLetter, fmt.Sprintf(format, args...))
}

// ParseDeadLetter unpacks an ordinary letter. One that didn't fit in the dead-letter topic as
// it was is an error here, and needs [ReadDeadLetter].
func ParseDeadLetter(m broker.Message) (DeadLetter, error) {
	switch info, err := parseRecord(&m); {
	case err != nil:
		return DeadLetter{}, err
	case info.Head != nil:
		return DeadLetter{}, fmt.Errorf("dead letter %s is %w", m.Place(), errInParts)
	case info.Version != 1:
		return DeadLetter{}, fmt.Errorf("%s is %w", m.Place(), ErrAuxiliary)
	}
	// A message that was dead-lettered twice has two such headers, and the last is the newest.
	i := len(m.Headers) - 1
	for m.Headers[i].Key != deadLetterHeader {
		i--
	}
	var o deadLetterInfo
	if err := json.Unmarshal(m.Headers[i].Value, &o); err != nil {
		return DeadLetter{}, noLetter(&m, "its header is damaged: %v", err)
	}
	if o.Topic == "" {
		return DeadLetter{}, noLetter(&m, "its header names no topic")
	}
	m.Topic, m.Partition, m.Offset, m.Time = o.Topic, o.Partition, o.Offset, o.Timestamp
	m.Headers = slices.Concat(m.Headers[:i], m.Headers[i+1:])
	return DeadLetter{m, o.Group, o.Attempts, o.Reason}, nil
}
