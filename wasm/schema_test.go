package wasm_test

import (
	"errors"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/wasm"
)

// idSchema decodes what follows the frame as an order's id. A real format would put its library in users' go.sum.
type idSchema struct{ broker.Schema }

func (idSchema) AppendJSON(dst, stored []byte, _ ...string) ([]byte, error) {
	if len(stored) == 5 {
		return dst, errors.New("cut short")
	}
	return append(append(append(dst, `{"order":{"id":"`...), stored[5:]...), `"}}`...), nil
}

func TestAFieldIsReadFromTheDecodedValue(t *testing.T) {
	t.Parallel()
	const frame = "\x00\x00\x00\x00\x07"
	messages := messagesFrom("id:"+frame+"A", "id:"+frame+"B", "status:"+frame+"C", "id:"+frame, "id:"+frame+"D")
	for i := range messages[:4] {
		messages[i].Schemas = &broker.Schemas{Value: idSchema{}}
	}
	hits := match(t, load(t, readFile(t, "testdata/first-release.wasm"), wasm.Config{}), matchers.Request{Messages: messages})
	expect.Equal(t, summary(hits), `0 "A", 1 "B", 3 error, 4 error`)
	expect.Says(t, hits[2].Err, "cut short")
	expect.Is(t, hits[3].Err, broker.ErrNoRegistry)
}
