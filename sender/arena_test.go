package sender

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestCopiesStayIntactAndChunksBoundedInWhateverOrderTheyAreFreed(t *testing.T) {
	const limit, largest = 4 * chunkSize, chunkSize + 1000
	type copied struct {
		allocation
		buf  []byte
		mark byte
	}
	rapid.Check(t, func(t *rapid.T) {
		var (
			a    = arena{limit: limit}
			open []copied
		)
		free := func(i int) {
			if al := open[i]; bytes.Count(al.buf, []byte{al.mark}) != al.size {
				t.Fatalf("copy %d was overwritten", al.mark)
			}
			a.free(open[i].allocation)
			open = slices.Delete(open, i, i+1)
		}
		for mark := range byte(100) {
			size := rapid.SampledFrom([]int{0, 1, 2048, 50_000, 140_000, largest}).Draw(t, "size")
			al, buf := a.allocate(size)
			if buf == nil || cap(buf) != size || a.chunkBytes > limit+2*(largest+largest/8) {
				t.Fatalf("buf for %d bytes of %d, with %d held", cap(buf), size, a.chunkBytes)
			}
			open = append(open, copied{al, append(buf, bytes.Repeat([]byte{mark}, size)...), mark})
			if rapid.Bool().Draw(t, "answer") {
				free(rapid.IntRange(0, len(open)-1).Draw(t, "which"))
			}
		}
		for len(open) > 0 {
			free(0)
		}
		if a != (arena{limit: limit}) {
			t.Fatalf("an empty queue holds %+v", a)
		}
	})
}
