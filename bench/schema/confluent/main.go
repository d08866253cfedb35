// Command confluent times one round of confluent-kafka-go's deserializers on the job in its input,
// and prints the nanoseconds per message. It is a module of its own, since that client links
// librdkafka and Azure's SDK, and pins an old Protobuf compiler.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde/avrov2"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde/protobuf"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

// A job is to find the one of Values whose Field is Want, which is at Index.
type job struct {
	Registry, Into string
	// Descriptor is the Protobuf file, whose first message is the order.
	Descriptor  []byte
	Values      [][]byte
	Field, Want string
	Index       int
}

const topic = "orders"

func main() {
	var j job
	ok(json.NewDecoder(os.Stdin).Decode(&j))
	field := j.fieldReader(must(schemaregistry.NewClient(schemaregistry.NewConfig(j.Registry))))
	j.round(field) // fetches the schema, and warms up
	fmt.Println(j.round(field))
}

func (j job) round(field func(value []byte) string) float64 {
	done, start := 0, time.Now()
	for ; time.Since(start) < 200*time.Millisecond; done += len(j.Values) {
		for i, value := range j.Values {
			if (field(value) == j.Want) != (i == j.Index) {
				log.Fatalf("the verdict on order %d is wrong", i)
			}
		}
	}
	return float64(time.Since(start)) / float64(done)
}

// fieldReader names the topic's subject itself, which saves a look-up for each message. For Avro it takes
// package avrov2, since the GenericDeserializer of package avro parses the schema again for each message.
func (j job) fieldReader(client schemaregistry.Client) func(value []byte) string {
	settings := serde.DeserializerConfig{SubjectNameStrategyType: serde.TopicNameStrategyType}
	if j.Into == "dynamicpb" {
		var file descriptorpb.FileDescriptorProto
		ok(proto.Unmarshal(j.Descriptor, &file))
		order := must(protodesc.NewFile(&file, protoregistry.GlobalFiles)).Messages().Get(0)
		field := order.Fields().ByName(protoreflect.Name(j.Field))
		d := must(protobuf.NewDeserializer(client, serde.ValueSerde, &protobuf.DeserializerConfig{DeserializerConfig: settings}))
		d.MessageFactory = func(_, _ string) (any, error) { return dynamicpb.NewMessage(order), nil }
		return func(value []byte) string {
			return must(d.Deserialize(topic, value)).(*dynamicpb.Message).Get(field).String()
		}
	}
	d := must(avrov2.NewDeserializer(client, serde.ValueSerde, &avrov2.DeserializerConfig{DeserializerConfig: settings}))
	if j.Into == "map" {
		return func(value []byte) string {
			var order map[string]any
			ok(d.DeserializeInto(topic, value, &order))
			return order[j.Field].(string)
		}
	}
	return func(value []byte) string {
		var order struct { // the decoder skips the other fields
			First string `avro:"order_no"`
			Last  string `avro:"order_ref"`
		}
		ok(d.DeserializeInto(topic, value, &order))
		if j.Field == "order_no" {
			return order.First
		}
		return order.Last
	}
}

func must[T any](value T, err error) T {
	ok(err)
	return value
}

func ok(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
