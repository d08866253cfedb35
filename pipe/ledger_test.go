package pipe

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
)

// Each run starts at the stored offset, stops anywhere, and leaves some keys waiting.
func TestTheLedgerKnowsWhatAnySeriesOfRunsHasFinished(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		log, finished := make([]broker.Message, 60), make([]bool, 60)
		for i := range log {
			log[i] = broker.Message{Offset: int64(i), Key: []byte{byte(random.IntN(6))}}
		}
		var l ledger
		for l.offset() < int64(len(log)) {
			end, held := l.offset()+random.Int64N(int64(len(log))-l.offset()+1), map[keyID]int64{}
			for _, m := range log[l.offset():end] {
				switch _, waits := held[idOf(&m)]; {
				case waits || finished[m.Offset]:
				case random.IntN(4) == 0:
					held[idOf(&m)] = m.Offset
				default:
					finished[m.Offset] = true
				}
			}
			if l = l.advance(broker.Position{Offset: end}, held); l.note() != "" {
				l = expect.Must(parseNote(l.note()))(t)
			}
			for i := range log {
				if l.isFinished(&log[i]) != finished[i] || !finished[i] && int64(i) < l.offset() {
					t.Fatalf("seed %d: %+v is wrong about offset %d", seed, l, i)
				}
			}
		}
	}
}

// firstNote is a note of version 1.
const firstNote = "AawCAwJpZK9j3EyGAeyMyAE"

func TestAStoredNoteOpens(t *testing.T) {
	l := ledger{broker.Position{Offset: 300, Log: broker.Log{ID: "id", Epoch: 3}}, map[keyID]int64{idOf(&broker.Message{Key: []byte("a")}): 100}}
	expect.Equal(t, l.note(), firstNote)
	expect.Equal(t, expect.Must(parseNote(firstNote))(t), l)
	for _, bad := range []string{"Ag" + firstNote[2:], firstNote[:len(firstNote)-2], firstNote + "AA", "!"} {
		_, err := parseNote(bad)
		expect.Is(t, err, errBadNote)
	}
}

func TestTheLargestNoteLeavesRoomInAnOffsetsMetadata(t *testing.T) {
	l := ledger{broker.Position{Offset: 1 << 41, Log: broker.Log{ID: strings.Repeat("x", 36), Epoch: math.MaxInt32}}, map[keyID]int64{}}
	for key := range keyID(maxHeldKeys) {
		l.waiting[key] = 0
	}
	if n := len(l.note()); n > 2000 {
		t.Fatalf("the note has %d bytes", n)
	}
}

func FuzzNote(f *testing.F) {
	f.Add(firstNote)
	f.Fuzz(func(t *testing.T, note string) {
		if l, err := parseNote(note); err == nil {
			expect.Equal(t, expect.Must(parseNote(l.note()))(t), l)
			expect.Equal(t, l.offset() >= 0, true)
		}
	})
}
