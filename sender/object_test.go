package sender_test

import (
	"strings"
	"testing"

	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
)

// generated stands for a Protobuf message, whose library must stay out of an application's go.sum.
type generated struct{}

func (*generated) ProtoMessage() {}

func TestAnObjectThatNeedsASchemaIsNotSentAsJSON(t *testing.T) {
	type forAvro struct {
		No string `avro:"no"`
	}
	type forBoth struct {
		No string `avro:"no" json:"no"`
	}
	s := expect.Must(sender.New(nil, sender.Config{Topic: "orders", KeyJSONPath: "no"}))(t)
	for _, object := range []any{forAvro{"A"}, &forAvro{"A"}, &generated{}} {
		if _, err := s.Send(t.Context(), sender.Message{Object: object}); err == nil || !strings.Contains(err.Error(), "no Encoder") {
			t.Errorf("a %T: got %v, want a refusal", object, err)
		}
	}
	for _, object := range []any{forBoth{"A"}, map[string]string{"no": "A"}} {
		expect.Equal(t, string(expect.Must(s.Key(sender.Message{Object: object}))(t)), "A")
	}
}
