package wasm_test

import (
	"encoding/binary"
	"slices"
	"testing"
	"testing/synctest"
)

type sectionEnd struct {
	id     byte
	offset int
}

func sectionEnds(module []byte) (ends []sectionEnd) {
	for offset := 8; offset < len(module); {
		id := module[offset]
		size, n := binary.Uvarint(module[offset+1:])
		offset += 1 + n + int(size)
		ends = append(ends, sectionEnd{id, offset})
	}
	return ends
}

func TestAWriterThatStallsBetweenSectionsChangesNothing(t *testing.T) {
	t.Parallel()
	const dataID = 11
	for name, build := range kits {
		t.Run(name, func(t *testing.T) {
			module, other := build(t), readFile(t, "testdata/status.wasm")
			ends := sectionEnds(module)
			data := slices.IndexFunc(ends, func(end sectionEnd) bool { return end.id == dataID })
			synctest.Test(t, func(t *testing.T) {
				w := watch(t, other, "")
				for _, end := range ends[:data] {
					w.write(module[:end.offset])
					w.refuses("before its data section")
				}
			})
			if name == "go" {
				return // a Go guest takes many seconds to compile under the race detector; examples/transform watches one
			}
			synctest.Test(t, func(t *testing.T) { // the running module is copied over itself
				w := watch(t, module, compiled)
				for _, end := range append(ends[:len(ends)-1], sectionEnd{offset: 8}) {
					w.write(module[:end.offset])
					w.refuses("cut short")
				}
				wantHits(t, w, "1 match", "no", "match")
			})
		})
	}
}

// A new version that ends with its data can't be told from a stripped one, and behaves as the whole does.
func TestAModuleWithoutItsCustomSectionsIsTaken(t *testing.T) {
	t.Parallel()
	whole := readFile(t, "testdata/status.wasm")
	ends := sectionEnds(whole)
	stripped := whole[:ends[len(ends)-2].offset]
	other := badGuest{}.assemble(t)
	synctest.Test(t, func(t *testing.T) {
		w := watch(t, other, "")
		for _, next := range [][]byte{stripped, whole, stripped} { // the last is a rollback
			w.write(next)
			w.takes(next)
		}
	})
}
