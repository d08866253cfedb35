package wasm

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tetratelabs/wazero/api"
	"golang.org/x/text/encoding/unicode"

	"github.com/waybill-go/waybill/wasm/internal/crash"
)

// assemblyScriptFuncs are what AssemblyScript's standard library imports from "env", where it
// expects JavaScript.
var assemblyScriptFuncs = map[string]hostFunc{
	"abort": {signature{types{i32, i32, i32, i32}, nil}, func(in *instance, args []uint64) {
		in.abort(&crash.Abort{Message: string(in.scriptString(args[0])), File: string(in.scriptString(args[1])), Line: uint32(args[2])})
	}},
	"trace": {signature{types{i32, i32, f64, f64, f64, f64, f64}, nil}, func(in *instance, args []uint64) {
		line := in.scriptString(args[0])
		for _, number := range args[2 : 2+min(uint32(args[1]), 5)] {
			line = fmt.Append(line, " ", api.DecodeF64(number))
		}
		in.print(stdout, append(line, '\n'))
	}},
	"console.assert": {signature{types{i32, i32}, nil}, func(in *instance, args []uint64) {
		if uint32(args[0]) == 0 {
			in.print(stderr, fmt.Appendf(nil, "Assertion failed: %s\n", in.scriptString(args[1])))
		}
	}},
	"console.debug": console(stdout),
	"console.log":   console(stdout),
	"console.info":  console(stdout),
	"console.warn":  console(stderr),
	"console.error": console(stderr),

	"seed":            number(func(*instance) float64 { return rand.Float64() }),
	"Date.now":        number(func(*instance) float64 { return float64(time.Now().UnixMilli()) }),
	"performance.now": number(func(in *instance) float64 { return 1000 * time.Since(in.started).Seconds() }),
}

func console(fd uint32) hostFunc {
	return hostFunc{signature{types{i32}, nil}, func(in *instance, args []uint64) {
		in.print(fd, append(in.scriptString(args[0]), '\n'))
	}}
}

func number(get func(*instance) float64) hostFunc {
	return hostFunc{signature{nil, types{f64}}, func(in *instance, stack []uint64) { stack[0] = api.EncodeF64(get(in)) }}
}

// scriptString returns an AssemblyScript string in UTF-8. In the guest it is UTF-16, after its
// length in bytes. One that is too long to print is cut just past MaxOutputBytes.
func (in *instance) scriptString(address uint64) []byte {
	if uint32(address) == 0 {
		return nil
	}
	size := uint64(le.Uint32(in.mustRead(address-4, 4)))
	units := in.mustRead(address, min(size, 2*uint64(in.module.cfg.MaxOutputBytes)+2))
	text, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder().Bytes(units) // it replaces what is invalid
	return text
}
