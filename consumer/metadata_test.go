package consumer

import (
	"math"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
)

// Offset metadata is stored in users' clusters, so every later release must read this one.
func TestMetadataFormatVersion1(t *testing.T) {
	const text = "a=e3b0c44298fc1c&m=ca978112ca1bbd&p=1&s=3e23e8160039e5&t=1798725600000&v=1&w=2e7d2c03a9507a.2.7.18ac3e7343f016"
	want := offsetMetadata{1798725600000, "3e23e8160039e5", false, "", digest("a"), digest(""), true, 0, false, sampleRef(&broker.Message{Topic: "c", Partition: 2, Offset: 7, Value: []byte("d")})}
	if got := parseMetadata(text); got != want || got.String() != text {
		t.Fatalf("got %+v, written as %s; want %+v", got, got, want)
	}
	if got := parseMetadata("c=1&f=7&i=1&v=1"); got != (offsetMetadata{copied: true, firstRunAt: 7, stopped: true}) {
		t.Fatalf("got %+v", got)
	}
}

func TestTheLongestMetadataFitsInANote(t *testing.T) {
	id := digest("")
	meta := offsetMetadata{1 << 45, id, true, "", id, id, false, 1 << 45, true, sampleRef(&broker.Message{Partition: math.MaxInt32, Offset: math.MaxInt64})} // a wait that owns the group has no first run
	if text := meta.String(); len(text) > broker.MaxNoteBytes || strings.Contains(text, " ") {
		t.Fatal(len(text), text)
	}
}

func FuzzMetadata(f *testing.F) {
	f.Add("a=1&m=2&p=1&s=3&t=4&v=1&w=5")
	f.Fuzz(func(t *testing.T, text string) {
		if meta := parseMetadata(text); parseMetadata(meta.String()) != meta {
			t.Fatalf("%+v is written as %s", meta, meta)
		}
	})
}
