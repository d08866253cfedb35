package kafkago

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
)

func TestAnotherMembersLengthsAreNotTrusted(t *testing.T) {
	for _, encoded := range []string{"\x00", "\x00\x00\x7f\xff\xff\xff", "\x00\x00\x00\x00\x00\x00\x7f\xff\xff\xff"} {
		if _, err := decodeAssignment([]byte(encoded)); err == nil {
			t.Errorf("%q passed for an assignment", encoded)
		}
		if readFromMember([]byte(encoded), new(kmsg.ConsumerMemberMetadata)) == nil {
			t.Errorf("%q passed for a subscription", encoded)
		}
	}
}

func TestAnAssignmentOfALaterVersionIsRead(t *testing.T) {
	encoded, err := encodeAssignment(map[string][]int{"orders": {2}})
	if err != nil {
		t.Fatal(err)
	}
	encoded[1] = 9
	assigned, err := decodeAssignment(append(encoded, "a new field"...))
	if want := ([]broker.Partition{{Topic: "orders", ID: 2}}); err != nil || !slices.Equal(assigned, want) {
		t.Fatalf("got %v, %v, want %v", assigned, err, want)
	}
}
