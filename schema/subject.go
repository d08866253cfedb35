package schema

import (
	"errors"
	"fmt"
	"math"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// A Subject says which schema an Encoder writes with. The zero Subject is the
// latest version of the topic's own subject, as in Confluent's clients.
type Subject struct {
	// Name is the subject. Without it, Strategy makes one.
	Name string
	// Strategy defaults to TopicName.
	Strategy Strategy
	// Record is the full name of the Avro record or Protobuf message, by default the schema's
	// first. A value can name its own: JSON with the member "@type", and Go with a method
	// RecordName() string, or by being a Protobuf message.
	Record string
	// Format, if set, refuses a schema of any other format.
	Format Format

	// Version fixes the subject's version. Without it, an Encoder takes the latest at
	// its first send, and looks for a later one whenever a value doesn't fit.
	Version int
	// ID fixes the schema, in place of a subject.
	ID int
}

// A Strategy makes a subject's name.
type Strategy string

// The strategies of Confluent's clients.
const (
	// TopicName is "orders-value", or for keys "orders-key".
	TopicName Strategy = "topic"
	// RecordName is the record's full name, "shop.OrderCreated".
	RecordName Strategy = "record"
	// TopicRecordName is "orders-shop.OrderCreated".
	TopicRecordName Strategy = "topic-record"
)

func (s Subject) check() error {
	switch {
	case s.Strategy != "" && s.Strategy != TopicName && s.Strategy != RecordName && s.Strategy != TopicRecordName:
		return fmt.Errorf("subject strategy %q is not topic, record or topic-record", s.Strategy)
	case s.Version < 0 || s.ID < 0 || s.ID > math.MaxInt32:
		return errors.New("a schema's version or id is out of range")
	case s.ID != 0 && (s.Name != "" || s.Version != 0):
		return errors.New("a schema's id excludes a subject and a version")
	}
	return nil
}

// nameFor returns the subject of a topic's record. part is "key" or "value".
func (s Subject) nameFor(topic, part, record string) (string, error) {
	switch {
	case s.Name != "":
		return s.Name, nil
	case s.Strategy == "" || s.Strategy == TopicName:
		return topic + "-" + part, nil
	case record == "":
		return "", fmt.Errorf("the subject is named after the record, and neither the sender nor the %s's %q names one", part, codec.TypeMember)
	case s.Strategy == RecordName:
		return record, nil
	}
	return topic + "-" + record, nil
}
