package transforms

import (
	"context"
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// One call of a Func ends after the message that passes either limit.
const (
	funcTime  = 100 * time.Millisecond
	funcBytes = 4 << 20
)

// Func makes a Transform of a plain function, which returns a message's outputs. If it fails or panics, a
// pipe calls it again as its Retry says, unless the error is consumer.Permanent. It takes no arguments.
//
// A pipe calls it for several partitions at once. It must not change m or its bytes, nor reuse the bytes that it has returned.
func Func(transform func(ctx context.Context, m *broker.Message) ([]Output, error)) Transform {
	return funcTransform(transform)
}

type funcTransform func(context.Context, *broker.Message) ([]Output, error)

func (f funcTransform) Transform(ctx context.Context, req Request) ([]Result, error) {
	if len(req.Args) > 0 {
		return nil, errors.New("a transform that is made by Func takes no arguments")
	}
	var results []Result
	began, bytes := time.Now(), 0
	for i := range req.Messages {
		outputs, err := f.call(ctx, &req.Messages[i])
		if errors.Is(ctx.Err(), context.Canceled) { // that may have caused a failure, so don't blame the message
			return nil, ctx.Err()
		}
		if err != nil { // stop, so that the function never sees a key's later message before this one's retry
			return append(results, Result{Err: err, Temporary: true}), nil
		}
		results = append(results, Result{Outputs: outputs})
		for j := range outputs {
			bytes += len(outputs[j].Value)
		}
		if bytes >= funcBytes || time.Since(began) >= funcTime {
			break
		}
	}
	return results, nil
}

func (f funcTransform) call(ctx context.Context, m *broker.Message) (outputs []Output, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("transform panicked: %v, in %s", value, panicSite())
		}
	}()
	return f(ctx, m)
}

// panicSite returns the function and line that panicked. It must be called from the deferred function.
func panicSite() string {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for {
		if f, more := frames.Next(); !more || !strings.HasPrefix(f.Function, "runtime.") {
			return fmt.Sprintf("%s (%s:%d)", path.Base(f.Function), path.Base(f.File), f.Line)
		}
	}
}
