package wasm_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/wasmtest/barehost"
	"github.com/waybill-go/waybill/wasm"
)

func TestMeteringChangesNoResult(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	keys := []string{"no", "match", "error", "args", "crunch", "crunch", "id", "status"}
	messages := make([]broker.Message, 600)
	for i := range messages {
		value := make([]byte, random.IntN(300))
		for j := range value {
			value[j] = byte(random.Uint32())
		}
		key := keys[i%len(keys)]
		if key == "error" {
			value = fmt.Appendf(nil, "0x%x", value) // the sandbox would replace an empty text, and control characters
		}
		messages[i] = broker.Message{Key: []byte(key), Value: value, Offset: random.Int64()}
		if random.IntN(8) == 0 {
			messages[i].Headers = []broker.Header{{Key: "echo", Value: value}}
		}
	}
	req := matchers.Request{Messages: messages, Args: []byte(`{"id":"x"}`)}

	for name, build := range kits {
		t.Run(name, func(t *testing.T) {
			got := match(t, load(t, build(t), wasm.Config{}), req)
			bare, err := barehost.Load(t.Context(), build(t))
			if err != nil {
				t.Fatal(err)
			}
			defer bare.Close(t.Context())
			want := match(t, bare, req)
			if len(want) < 5*len(messages)/len(keys) || len(got) != len(want) {
				t.Fatalf("%d hits in the sandbox, and %d on plain wazero", len(got), len(want))
			}
			for i := range want {
				if fmt.Sprint(got[i]) != fmt.Sprint(want[i]) {
					t.Errorf("%v in the sandbox, and %v on plain wazero", got[i], want[i])
				}
			}
		})
	}
}

func TestAGoGuestInTheSandbox(t *testing.T) {
	m := load(t, goSuite(t), wasm.Config{MaxInstances: 1})

	t.Run("has no files or environment", func(t *testing.T) {
		t.Setenv("SECRET", "x")
		path, _ := filepath.Abs("doc.go")
		const nothing = `"read false, 0 variables, 0 arguments"`
		wantHits(t, m, "0 "+nothing+", 1 "+nothing, "world:"+path, "world:doc.go")
	})
	t.Run("exits alone", func(t *testing.T) {
		wantError(t, wantHits(t, m, "0 error, 1 match", "exit", "match")[0].Err, "exited with code 7")
	})
	t.Run("is stopped on time", func(t *testing.T) {
		wantHits(t, load(t, goSuite(t), wasm.Config{Timeout: time.Second}), "0 Timeout, 1 match", "loop", "match")
	})
	t.Run("keeps its memory flat over a million messages", func(t *testing.T) {
		const perRequest = 1000
		req := matchers.Request{Messages: messagesFrom(slices.Repeat([]string{"garbage:" + strings.Repeat("x", 100)}, perRequest)...)}
		memoryAfter := func(messages int) int {
			for i := range messages / perRequest {
				req.Args = fmt.Appendf(nil, `{"id":%d}`, i)
				if hits := match(t, m, req); len(hits) > 0 {
					t.Fatal(hits)
				}
			}
			size, err := strconv.Atoi(string(match(t, m, matchers.Request{Messages: messagesFrom("memory")})[0].Payload))
			if err != nil {
				t.Fatal(err)
			}
			return size
		}
		// The mark shows that one instance served them all: a leaking one would be replaced.
		wantHits(t, m, "", "mark")
		if warm, late := memoryAfter(200_000), memoryAfter(1_000_000); late > warm+warm/2 {
			t.Errorf("the guest's memory grew from %d to %d bytes", warm, late)
		}
		wantHits(t, m, "0 match", "marked")
	})
	t.Run("costs the host no allocation", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		req := matchers.Request{Messages: messagesFrom(slices.Repeat([]string{"no:" + strings.Repeat("x", 500)}, 1000)...), First: true}
		if allocs := testing.AllocsPerRun(20, func() { _, _ = m.Match(ctx, req) }); allocs != 0 {
			t.Errorf("%v allocations for a request without a match", allocs)
		}
	})
}

// The guest hands back how many messages it was given.
func TestAnEarlyFirstHitCopiesFewMessages(t *testing.T) {
	m := load(t, badGuest{attack: `(i64.store (i32.const 1040) (i64.const 0x1_0000_0404))`}.assemble(t), wasm.Config{})
	hits := match(t, m, matchers.Request{Messages: messagesFrom(slices.Repeat([]string{"bad"}, 5000)...), First: true})
	if got := summary(hits); got != `0 "\x04"` {
		t.Errorf("got {%s}, want a batch of 4", got)
	}
}

// The guest hands back the spans of its first record's value and headers.
func TestOmittedPartsAreAbsent(t *testing.T) {
	guest := withManifest("omit=value", "omit=headers")
	guest.attack = `(i64.store (i32.const 1040) (i64.const 0x10_0000_0440))`
	messages := messagesFrom("bad:value")
	messages[0].Headers = []broker.Header{{Key: "a"}}
	hits := match(t, load(t, guest.assemble(t), wasm.Config{}), matchers.Request{Messages: messages})
	if got := fmt.Sprintf("%x", hits[0].Payload); got != "00000000ffffffff"+"0000000000000000" {
		t.Errorf("the spans of the value and the headers are %s", got)
	}
}
