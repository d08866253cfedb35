package matchers

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/waybill-go/waybill/broker"
)

// A Verdict is a function's answer for one message. The zero Verdict is "no match".
type Verdict struct {
	Match   bool
	Payload []byte // handed to the caller with a match
}

// Func makes a Matcher of a plain function. A wait's arguments are decoded from
// JSON into A, which is zero when there are none; in an `any`, numbers arrive
// as json.Number, so that long ids stay exact. If judge panics, that message
// fails. It must not change the message or the arguments.
func Func[A any](judge func(m *broker.Message, args A) (Verdict, error)) Matcher {
	return new(funcMatcher[A](judge)) // a pointer is comparable, so a consumer can recognize the same matcher
}

type funcMatcher[A any] func(*broker.Message, A) (Verdict, error)

func (f funcMatcher[A]) Match(ctx context.Context, req Request) ([]Hit, error) {
	var args A
	if len(req.Args) > 0 {
		dec := json.NewDecoder(bytes.NewReader(req.Args))
		dec.UseNumber()
		if err := dec.Decode(&args); err != nil {
			return nil, fmt.Errorf("matcher arguments: %w", err)
		}
	}
	return judgeEach(ctx, req, func(m *broker.Message) (Verdict, error) { return f.judge(m, args) })
}

// judgeEach judges the messages of req one by one.
func judgeEach(ctx context.Context, req Request, judge func(*broker.Message) (Verdict, error)) ([]Hit, error) {
	var hits []Hit
	for i := range req.Messages {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		switch verdict, err := judge(&req.Messages[i]); {
		case err != nil && ctx.Err() != nil: // the context may have caused the error, so don't blame the message
			return nil, ctx.Err()
		case err != nil:
			hits = append(hits, Hit{Index: i, Err: err})
		case verdict.Match:
			hits = append(hits, Hit{Index: i, Payload: verdict.Payload})
		}
		if req.First && len(hits) > 0 {
			break
		}
	}
	return hits, nil
}

func (f funcMatcher[A]) judge(m *broker.Message, args A) (verdict Verdict, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("matcher panicked: %v", r)
		}
	}()
	return f(m, args)
}
