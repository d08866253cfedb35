package history_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/chaos/history"
)

func kinds(r *history.Reader, skip ...history.Kind) (all []history.Kind) {
	for e := range r.Events(skip...) {
		all = append(all, e.Kind)
	}
	return all
}

func record(t *testing.T, kind history.Kind) []byte {
	path := filepath.Join(t.TempDir(), "history")
	r, err := history.NewRecorder(path, "a")
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	r.Record(history.Event{Kind: kind, Messages: []history.Entry{{ID: 7}}})
	written, err := os.ReadFile(path) // before Close, as after a kill
	if err != nil {
		t.Fatal(err)
	}
	return written
}

func TestATornRecordCostsOnlyItself(t *testing.T) {
	send, done := record(t, history.Send), record(t, history.Done)
	for cut := 2; cut < len(send)-1; cut++ {
		got := kinds(history.NewReader(bytes.NewReader(slices.Concat(send[:cut], done))))
		if !slices.Equal(got, []history.Kind{history.Torn, history.Done}) {
			t.Fatalf("cut at %d: got %v", cut, got)
		}
	}
}

func TestAReaderWaitsForTheRestOfARecord(t *testing.T) {
	send := record(t, history.Send)
	for cut := range send {
		file := bytes.NewBuffer(slices.Clone(send[:cut]))
		r := history.NewReader(file)
		before := kinds(r)
		file.Write(send[cut:])
		if after := kinds(r); before != nil || !slices.Equal(after, []history.Kind{history.Send}) {
			t.Fatalf("cut at %d: got %v, then %v", cut, before, after)
		}
	}
}

func TestAReaderSkipsOnlyWhatItIsToldTo(t *testing.T) {
	file := slices.Concat(record(t, history.Send), record(t, history.Done))
	if got := kinds(history.NewReader(bytes.NewReader(file)), history.Send); !slices.Equal(got, []history.Kind{history.Done}) {
		t.Errorf("got %v", got)
	}
}

func TestEntriesNoticeAnyChange(t *testing.T) {
	id := history.FirstID(3)
	got := history.Entries(
		broker.Message{Key: []byte(id.Key()), Value: id.Value(), Partition: 2, Offset: 9},
		broker.Message{Key: []byte(history.Marker.Key()), Value: history.Marker.Value()},
		broker.Message{Key: []byte((id + 1).Key()), Value: id.Value()},
		broker.Message{Key: []byte(id.Key()), Value: append(id.Value(), ' ')},
		broker.Message{},
	)
	garbled := history.Entry{ID: history.Garbled}
	if want := []history.Entry{{ID: id, Partition: 2, Offset: 9}, garbled, garbled, garbled}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
