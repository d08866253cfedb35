// Package schemahook lets the configuration packages use package schema without linking it.
// That package sets Schema when a program imports it.
package schemahook

import (
	"context"
	"crypto/tls"
	"errors"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// Schema is nil unless the program imports package schema.
var Schema interface {
	// Open returns a *schema.Registry, which is what the other methods take.
	Open(Config) (broker.Registry, error)
	// WithKeys returns a registry that decodes keys too or leaves them, and shares r's cache and connections.
	WithKeys(r broker.Registry, keys bool) broker.Registry
	// Encoder checks s, and returns a *schema.Encoder of keys or of values.
	Encoder(r broker.Registry, s Subject, keys bool) (Encoder, error)
	// SubjectOf returns what e was made with, or the zero Subject for nil.
	SubjectOf(e Encoder) Subject
	// CheckFormat names the import that a format lacks.
	CheckFormat(format string) error
	// CloseIdle closes r's idle connections. It stays usable.
	CloseIdle(r broker.Registry)
}

// ErrNotLinked is the error to give while Schema is nil.
var ErrNotLinked = errors.New(`the program must import _ "github.com/waybill-go/waybill/schema", and schema/avro, schema/protobuf or schema/jsonschema`)

// The formats, by the registry's names.
const (
	Avro       = "AVRO"
	Protobuf   = "PROTOBUF"
	JSONSchema = "JSON"
)

// The subject name strategies, by the names of schema.Strategy.
const (
	TopicName       = "topic"
	RecordName      = "record"
	TopicRecordName = "topic-record"
)

// Config is part of a schema.Config.
type Config struct {
	URL                string
	Username, Password string
	Token              func(context.Context) (string, error)
	Headers            map[string]string
	TLS                *tls.Config
	Timeout            time.Duration
}

// Subject is a schema.Subject.
type Subject struct {
	Name, Strategy, Record, Format string
	Version, ID                    int
}

// An Encoder is a sender.Encoder.
type Encoder interface {
	Encode(ctx context.Context, topic string, value []byte) ([]byte, error)
}
