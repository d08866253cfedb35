package abi

import (
	"bytes"
	"strings"
	"testing"
)

// FuzzEmit compares Decode with a plain reading of docs/abi.md.
func FuzzEmit(f *testing.F) {
	record := func(words ...uint64) (memory []byte) {
		for _, word := range words {
			memory = le.AppendUint64(memory, word)
		}
		return memory
	}
	f.Add(record(0, 0, 0, 0, 0), uint32(0))
	f.Add(record(0, 0, 0, 0, 0), uint32(1))
	f.Add(record(7, span(0, Nil), 1<<63, 1<<63, span(0, 1<<28)), uint32(0))
	f.Add(record(4, span(3, 2), span(0, Nil), span(55, 1), span(40, 1), span(1, 3), span(0, Nil)), uint32(0))
	f.Fuzz(func(t *testing.T, memory []byte, address uint32) {
		var e Emitted
		if e.Decode(memory, address) != nil {
			return
		}
		check := func(got []byte, at uint32) {
			start, length := Unpack(le.Uint64(memory[at:]))
			switch {
			case (got == nil) != (length == Nil), got != nil && len(got) != int(length):
				t.Fatalf("the span at %d has the length %d, and gave %#v", at, length, got)
			case len(got) > 0 && &got[0] != &memory[start]:
				t.Fatalf("the span at %d gave bytes from elsewhere", at)
			}
		}
		check(e.Topic, address+8)
		if !e.KeepKey {
			check(e.Key, address+16)
		}
		if !e.KeepValue {
			check(e.Value, address+24)
		}
		start, count := Unpack(le.Uint64(memory[address+32:]))
		if e.Headers() != int(count) {
			t.Fatalf("got %d headers, want %d", e.Headers(), count)
		}
		for i := range count {
			if name, value, err := e.Header(int(i)); err == nil {
				check(name, start+16*i)
				check(value, start+16*i+8)
			}
		}
	})
}

// FuzzManifest checks that each entry has its own effect, whatever surrounds it.
func FuzzManifest(f *testing.F) {
	f.Add([]byte("kind=transform\x00omit=key\x00xpath=/a\x00json=a=b\x00xmlns:a=urn:a\x00json-root=keep\x00json-array=a/b"), []byte("a\x00b\x00"))
	f.Add([]byte("\x00\x00json\x00json-object="), []byte("\x00"))
	f.Add([]byte("kind=later"), []byte{})
	f.Fuzz(func(t *testing.T, text, nameList []byte) {
		m, err := ParseManifest(text)
		if err != nil {
			if strings.ContainsAny(err.Error(), "\x00\x1b\n") {
				t.Fatalf("the error %q holds control characters", err)
			}
			return
		}
		fields, transform := 0, false
		for entry := range bytes.SplitSeq(text, []byte{0}) {
			alone, err := ParseManifest(entry)
			if err != nil || len(alone.Fields) > 0 && alone.Fields[0] != m.Fields[fields] {
				t.Fatalf("alone, the entry %q gave %+v, %v", entry, alone, err)
			}
			fields, transform = fields+len(alone.Fields), transform || alone.Transform
		}
		if fields != len(m.Fields) || fields > maxFields || transform != m.Transform {
			t.Fatalf("%q gave %+v", text, m)
		}
		if names, err := ParseFieldNames(nameList, fields); err == nil && len(names) != fields {
			t.Fatalf("got %d names for %d fields", len(names), fields)
		}
	})
}
