package transforms_test

import (
	"context"
	"errors"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/transforms"
)

func run(ctx context.Context, f func(*broker.Message) ([]transforms.Output, error)) ([]transforms.Result, error) {
	t := transforms.Func(func(_ context.Context, m *broker.Message) ([]transforms.Output, error) { return f(m) })
	return t.Transform(ctx, transforms.Request{Messages: []broker.Message{{Offset: 0}, {Offset: 1}, {Offset: 2}}})
}

func TestAFuncSeesNoMessageAfterOneThatPanics(t *testing.T) {
	results := expect.Must(run(t.Context(), func(m *broker.Message) ([]transforms.Output, error) {
		return []transforms.Output{{Value: m.Value[m.Offset:]}}, nil
	}))(t)
	expect.Equal(t, results[len(results)-1].Temporary, true)
	expect.Equal(t, len(results), 2)
	expect.Says(t, results[1].Err, "out of range [1:0], in transforms_test.TestAFuncSeesNoMessageAfterOneThatPanics.func1 (func_test.go:")
}

func TestACallEndsOnceItsOutputsAreLarge(t *testing.T) {
	large := make([]byte, 4<<20)
	results := expect.Must(run(t.Context(), func(*broker.Message) ([]transforms.Output, error) {
		return []transforms.Output{{Value: large}}, nil
	}))(t)
	expect.Equal(t, len(results), 1)
}

func TestAShutdownIsNotTheMessagesFault(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := run(ctx, func(*broker.Message) ([]transforms.Output, error) {
		cancel()
		return nil, errors.New("the lookup was cut off")
	})
	expect.Is(t, err, context.Canceled)
}

func TestWhatIsAppendedToACopyReachesNoOther(t *testing.T) {
	roomy := func() []byte { return make([]byte, 0, 8) }
	m := &broker.Message{Key: roomy(), Value: roomy(), Headers: append(make([]broker.Header, 0, 2), broker.Header{Value: roomy()})}
	marked := func(mark byte) transforms.Output {
		o := transforms.Copy(m)
		o.Key, o.Value, o.Headers[0].Value = append(o.Key, mark), append(o.Value, mark), append(o.Headers[0].Value, mark)
		o.Headers = append(o.Headers, broker.Header{Key: string(mark)})
		return o
	}
	first, a := marked('a'), []byte("a")
	marked('b')
	expect.Equal(t, first, transforms.Output{Key: a, Value: a, Headers: []broker.Header{{Value: a}, {Key: "a"}}})
	expect.Equal(t, len(m.Headers[0].Value), 0)
}
