package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/schema"
	_ "github.com/waybill-go/waybill/schema/avro"
	_ "github.com/waybill-go/waybill/schema/jsonschema"
	_ "github.com/waybill-go/waybill/schema/protobuf"
	"github.com/waybill-go/waybill/sender"
)

// registryFlags are global.
type registryFlags struct {
	Registry     string `placeholder:"URL" help:"The schema registry. Default: the one in --properties, then $WAYBILL_REGISTRY."`
	RegistryKeys bool   `help:"Keys have schemas too."`
}

const registryHint = "give --registry URL"

// registry returns the one that the flags, a file or the environment name, or nil. ofFile may be nil.
func (a *app) registry(ofFile broker.Registry) (*schema.Registry, error) {
	url := cmp.Or(a.Registry, os.Getenv("WAYBILL_REGISTRY"))
	switch r, _ := ofFile.(*schema.Registry); {
	case r != nil && (a.Registry != "" || a.RegistryKeys):
		return nil, usage("the file has the registry's settings: leave out --registry and --registry-keys")
	case r != nil:
		return r, nil
	case url == "" && a.RegistryKeys:
		return nil, usage("--registry-keys needs --registry")
	case url == "":
		return nil, nil
	}
	cfg := schema.Config{URL: url, Keys: a.RegistryKeys}
	if token := os.Getenv("WAYBILL_REGISTRY_TOKEN"); token != "" {
		cfg.Token = func(context.Context) (string, error) { return token, nil }
	}
	r, err := schema.Open(cfg)
	if err != nil {
		return nil, usageError{err}
	}
	return r, nil
}

// readThrough sets the registry of a consumer, which may have its file's.
func (a *app) readThrough(registry *broker.Registry) error {
	r, err := a.registry(*registry)
	if r != nil {
		*registry = r
	}
	return err
}

// A resolver gives their schemas to messages that come from a table or a file. Without a registry it does nothing.
type resolver struct {
	ctx      context.Context
	registry *schema.Registry
}

func (a *app) resolver() (resolver, error) {
	ofFile, err := a.fileRegistry()
	if err != nil {
		return resolver{}, err
	}
	r, err := a.registry(ofFile)
	return resolver{a.ctx, r}, err
}

func (r resolver) resolve(m *broker.Message) error {
	if r.registry == nil || m.Schemas != nil {
		return nil
	}
	return r.registry.Resolve(r.ctx, m)
}

// keyText returns m's key as a row has it.
func keyText(m *broker.Message) []byte {
	if text, err := m.KeyText(); err == nil {
		return text
	}
	return m.Key
}

var errDecodedRow = errors.New("the row was decoded with a schema, and must be encoded again: " + registryHint)

// encodeAgain turns a row that was decoded back into the bytes to store, with the schemas that it names.
func (r resolver) encodeAgain(row *broker.Message) (err error) {
	schemas := row.Schemas
	if row.Schemas = nil; schemas == nil {
		return nil
	}
	if r.registry == nil {
		return errDecodedRow
	}
	subject := func(s broker.Schema) schema.Subject { return schema.Subject{ID: s.ID(), Record: s.Name()} }
	if schemas.Key != nil && row.Key != nil {
		if row.Key, err = r.registry.KeyEncoder(subject(schemas.Key)).Encode(r.ctx, row.Topic, row.Key); err != nil {
			return fmt.Errorf("the key: %w", err)
		}
	}
	if schemas.Value != nil && row.Value != nil {
		row.Value, err = r.registry.Encoder(subject(schemas.Value)).Encode(r.ctx, row.Topic, row.Value)
	}
	return err
}

// subjectFlags say which schema to send with.
type subjectFlags struct {
	Subject         string           `xor:"subject" placeholder:"S" help:"The subject whose schema to send with. Default: the topic's name and -value."`
	SubjectStrategy *schema.Strategy `xor:"subject" enum:"topic,record,topic-record" placeholder:"topic|record|topic-record" help:"Name the subject after the topic, the record, or both."`
	SchemaID        int              `xor:"subject" name:"schema-id" placeholder:"N" help:"Send with this schema, in place of a subject's."`
	NoSubject       bool             `xor:"subject" help:"Send the bytes as they are, although a registry is set."`
	SubjectVersion  int              `placeholder:"N" help:"The subject's version. Default: the latest."`
	Record          string           `placeholder:"NAME" help:"The full name of the Avro record or Protobuf message."`
	KeySchemaID     int              `name:"key-schema-id" placeholder:"N" help:"Encode the keys with this schema."`
}

func (f subjectFlags) subject() schema.Subject {
	return schema.Subject{Name: f.Subject, Strategy: *cmp.Or(f.SubjectStrategy, new(schema.Strategy)), Record: f.Record, Version: f.SubjectVersion, ID: f.SchemaID}
}

// isSet reports whether a flag names the values' schema.
func (f subjectFlags) isSet() bool { return f.subject() != schema.Subject{} }

// apply puts the encoders that the flags ask for in the place of a file's. byDefault encodes with the topic's own subjects where neither has one.
func (f subjectFlags) apply(a *app, r *schema.Registry, byDefault bool, value, key *sender.Encoder) error {
	switch {
	case f.NoSubject && (f.isSet() || f.KeySchemaID != 0):
		return usage("--no-subject excludes the flags that name a schema")
	case f.NoSubject:
		*value, *key = nil, nil
		return nil
	case min(f.SchemaID, f.SubjectVersion, f.KeySchemaID) < 0 || f.SchemaID != 0 && f.SubjectVersion != 0:
		return usage("give a positive --schema-id or --subject-version, and not both")
	case r == nil && (f.isSet() || f.KeySchemaID != 0):
		return usage("a schema is named, but no registry: %s", registryHint)
	case r == nil:
		return nil
	}
	if f.isSet() || byDefault && *value == nil {
		*value = r.Encoder(f.subject())
	}
	if f.KeySchemaID != 0 || a.RegistryKeys && *value != nil {
		*key = r.KeyEncoder(schema.Subject{ID: f.KeySchemaID})
	}
	return nil
}

// A namedJSON is a decoded row's value, as a sender's Object. So it keeps its record, where a topic has several.
type namedJSON struct {
	json.RawMessage
	record string
}

func (n namedJSON) RecordName() string { return n.record }
