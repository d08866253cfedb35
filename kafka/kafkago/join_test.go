package kafkago

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
)

func TestAnotherMembersLengthsAreNotTrusted(t *testing.T) {
	for _, encoded := range []string{"\x00", "\x00\x00\x7f\xff\xff\xff", "\x00\x00\x00\x00\x00\x00\x7f\xff\xff\xff"} {
		if _, err := readShare([]byte(encoded)); err == nil {
			t.Errorf("%q passed for an assignment", encoded)
		}
		if readFromMember([]byte(encoded), new(kmsg.ConsumerMemberMetadata)) == nil {
			t.Errorf("%q passed for a subscription", encoded)
		}
	}
}

func TestAShareOfALaterVersionIsRead(t *testing.T) {
	encoded, err := writeShare(map[string][]int{"orders": {2}})
	if err != nil {
		t.Fatal(err)
	}
	encoded[1] = 9
	share, err := readShare(append(encoded, "a new field"...))
	if want := ([]broker.Partition{{Topic: "orders", ID: 2}}); err != nil || !slices.Equal(share, want) {
		t.Fatalf("got %v, %v, want %v", share, err, want)
	}
}
