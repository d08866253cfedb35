package wasm_test

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/waybill-go/waybill/transforms"
	"github.com/waybill-go/waybill/wasm"
)

// The steps of a script, which a scripted guest finds in a message's value.
const (
	stepStore = iota // x at 512 + y, which reaches the emit records, the status and the batch's head
	stepEmit         // the record at x
	stepJSON         // y bytes of it to x
	stepWrite        // y vectors at x, to standard error
	stepAbort        // with the strings at x and y
	stepTrap
)

func step(op, x uint32, y uint16) []byte {
	le := binary.LittleEndian
	return le.AppendUint32(le.AppendUint16(le.AppendUint16(nil, uint16(op)), y), x)
}

var scripted = badGuest{
	imports: importJSON + importWrite + importAbort,
	declarations: words + `
		(func $step (param $op i32) (param $x i32) (param $y i32)
			(block (block (block (block (block (block (br_table 0 1 2 3 4 5 (local.get $op)))
			(return (i32.store offset=512 (i32.rem_u (local.get $y) (i32.const 533)) (local.get $x))))
			(return (call $emit (local.get $x))))
			(return (drop (call $json (local.get $x) (local.get $y)))))
			(return (drop (call $write (i32.const 2) (local.get $x) (local.get $y) (i32.const 500)))))
			(return (call $abort (local.get $x) (local.get $y) (i32.const 0) (i32.const 0))))
			(unreachable))
		(func $script (param $at i32) (param $left i32)
			(if (i32.lt_s (local.get $left) (i32.const 8)) (then (return)))
			(call $step (i32.rem_u (i32.load16_u offset=1024 (local.get $at)) (i32.const 6))
				(i32.load offset=1028 (local.get $at)) (i32.load16_u offset=1026 (local.get $at)))
			(call $script (i32.add (local.get $at) (i32.const 8)) (i32.sub (local.get $left) (i32.const 8))))`,
	attack: `(local.set $i (i32.mul (i32.load (i32.const 1024)) (i32.const 56)))
		(call $script (i32.load offset=1088 (local.get $i)) (i32.load offset=1092 (local.get $i)))`,
}

// FuzzGuest lets a transform pass anything to the host, in any order. The limits must hold, and the
// host must not panic, which wazero would turn into an error.
func FuzzGuest(f *testing.F) {
	const topic, headers, status, cursor = 8, 32, 511, 512
	emit := step(stepEmit, 512, 0)
	f.Add(slices.Repeat(emit, 5), step(stepTrap, 0, 0))
	f.Add(slices.Concat(step(stepStore, 604, topic), step(stepStore, 9, topic+4), emit), step(stepAbort, 604, 0))
	f.Add(slices.Concat(step(stepStore, 640, headers), step(stepStore, 2, headers+4), emit, emit, emit), step(stepJSON, 700, 9))
	f.Add(slices.Concat(emit, step(stepStore, 3, cursor), emit), step(stepStore, 0, cursor))
	f.Add(slices.Concat(step(stepWrite, 640, 1), step(stepTrap, 0, 0)), step(stepStore, 2<<24, status-3))

	module := scripted.assembleTransform(f)
	cfg := wasm.Config{MaxOutputs: 4, MaxOutputBytes: 200, MaxMemoryBytes: 1 << 20, Timeout: 50 * time.Millisecond}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		req := transforms.Request{Messages: messagesFrom("match:a", "bad", "no", "bad", "match:b"), Topics: []string{"other"}}
		req.Messages[1].Value, req.Messages[3].Value = first, second
		m := load(t, module, cfg)
		for len(req.Messages) > 0 {
			results, err := m.Transform(t.Context(), req)
			if err != nil && strings.HasPrefix(err.Error(), "transform arguments: ") {
				return
			}
			if err != nil || len(results) == 0 {
				t.Fatalf("got %d results and the error %v", len(results), err)
			}
			for i, result := range results {
				checkResult(t, result, cfg.MaxOutputs, cfg.MaxOutputBytes+len(req.Messages[i].Key)+len(req.Messages[i].Value))
			}
			req.Messages = req.Messages[len(results):]
		}
	})
}

func checkResult(t *testing.T, result transforms.Result, maxOutputs, maxBytes int) {
	if result.Err != nil {
		text := result.Err.Error()
		if len(result.Outputs) > 0 || strings.Contains(text, "recovered by wazero") || strings.ContainsFunc(text, unicode.IsControl) {
			t.Fatalf("got %d outputs and the error %q", len(result.Outputs), text)
		}
	}
	size := 0
	for _, output := range result.Outputs {
		if output.Topic != "" && output.Topic != "other" {
			t.Fatalf("an output has the topic %q", output.Topic)
		}
		size += len(output.Topic) + len(output.Key) + len(output.Value)
		for _, header := range output.Headers {
			size += len(header.Key) + len(header.Value)
		}
	}
	if len(result.Outputs) > maxOutputs || size > maxBytes {
		t.Fatalf("got %d outputs of %d bytes", len(result.Outputs), size)
	}
}
