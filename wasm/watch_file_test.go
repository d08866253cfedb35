package wasm

import (
	"bytes"
	"os"
	"testing"
)

// No part of a module counts as whole, unless all that it lacks is custom sections.
func FuzzCheckWhole(f *testing.F) {
	module, err := os.ReadFile("testdata/status.wasm")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(module)
	f.Fuzz(func(t *testing.T, module []byte) {
		if checkWhole(module) != nil || len(module) > 2000 {
			return
		}
		cfg, _ := Config{}.withDefaults()
		if _, err := checkAndMeter(module, "", &cfg); err != nil {
			return
		}
		for size := range len(module) {
			if checkWhole(module[:size]) == nil && module[size] != 0 && !bytes.Contains(module[:size], []byte("\x04name")) {
				t.Fatalf("the first %d bytes count as whole, and section %d follows", size, module[size])
			}
		}
	})
}
