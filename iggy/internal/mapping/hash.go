package mapping

import (
	"encoding/binary"
	"math/bits"
)

// Partition places a key where Iggy's own routing does.
func Partition(key []byte, partitions int32) int32 {
	return int32(xxh32(key) % uint32(partitions))
}

// xxh32 is the 32-bit xxHash with seed 0.
func xxh32(data []byte) uint32 {
	const p1, p2, p3, p4, p5 = 2654435761, 2246822519, 3266489917, 668265263, 374761393
	length, h := uint32(len(data)), uint32(p5)
	if len(data) >= 16 {
		lanes := [4]uint32{(p1 + p2) % (1 << 32), p2, 0, 1<<32 - p1}
		for ; len(data) >= 16; data = data[16:] {
			for i, lane := range lanes {
				lanes[i] = bits.RotateLeft32(lane+binary.LittleEndian.Uint32(data[4*i:])*p2, 13) * p1
			}
		}
		h = 0
		for i, shift := range [4]int{1, 7, 12, 18} {
			h += bits.RotateLeft32(lanes[i], shift)
		}
	}
	for h += length; len(data) >= 4; data = data[4:] {
		h = bits.RotateLeft32(h+binary.LittleEndian.Uint32(data)*p3, 17) * p4
	}
	for _, b := range data {
		h = bits.RotateLeft32(h+uint32(b)*p5, 11) * p1
	}
	h = (h ^ h>>15) * p2
	h = (h ^ h>>13) * p3
	return h ^ h>>16
}
