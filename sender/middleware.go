package sender

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/waybill-go/waybill/broker"
)

// A SendFunc accepts a message for sending, or refuses it with an error.
type SendFunc func(ctx context.Context, m Outgoing) error

// A Middleware wraps the SendFunc that every message of Send, SendAsync, SendBatch
// and SendIn passes through. It runs on the goroutine that sends, and may be slow.
//
// To pass a message on, changed or not, call next. To refuse it, return an error.
// To learn its result, call m.OnResult.
//
// The innermost SendFunc finds the key and encodes the value, with the context that
// it is given. The message is queued or staged only after the outermost has returned
// nil, and under the caller's context. So middleware can't reorder, double or lose a message:
//
//   - An error refuses the message, also after next has accepted it.
//   - Returning nil refuses it too, unless next has accepted it by then.
//   - next may be called again after an error. Once it has accepted the message, it refuses any other.
type Middleware func(next SendFunc) SendFunc

// An Outgoing is a Message as middleware sees it, before its key is taken and its
// value encoded. A Document has become its Value by then, and so has an Object unless
// there is an ObjectEncoder. Middleware may set its
// fields and edit the Headers slice, and may reuse its own buffers once next has
// returned. It must not write to the caller's bytes.
type Outgoing struct {
	Message
	call *middlewareCall
}

// Topic returns where the message goes.
func (m Outgoing) Topic() string { return m.call.topic }

// OnResult has f called exactly once with the message's result, also if it is refused.
// After SendIn the result says only whether the message was staged, and its Partition is -1.
//
// f runs before the caller's callback, often on the backend's goroutine, so it must not
// block, send or panic. Several functions run in the reverse of the order in which they were added.
func (m Outgoing) OnResult(f func(Receipt, error)) {
	if f == nil {
		return
	}
	c := m.call
	c.mu.Lock()
	reported := c.reported
	if !reported {
		c.observers = append(c.observers, f)
	}
	c.mu.Unlock()
	if reported {
		f(c.result.split())
	}
}

var (
	errNotPassedOn = errors.New("a middleware returned without passing the message on")
	errPassedTwice = errors.New("a middleware passed a message on twice, or after it had returned")
	errPanicked    = errors.New("a middleware, the key function or the encoder panicked")
	errNewOutgoing = errors.New("a middleware passed on a new Outgoing in place of the one that it was given")
)

// A middlewareCall is one message's way through the middleware. It has a lock
// because middleware may call next from another goroutine.
type middlewareCall struct {
	topic       string
	callerValue []byte
	parent      Parent // nil except in SendIn

	mu            sync.Mutex
	accepted      bool    // the innermost SendFunc has set message
	returned      bool    // the outermost SendFunc has returned
	reported      bool    // result is set
	message       Message // with its final key and value
	refusal       error   // the innermost SendFunc's latest error
	result        Result
	observers     []func(Receipt, error)
	firstObserver [1]func(Receipt, error) // saves observers an allocation
}

// chainMiddleware returns nil if there is no middleware and no Tracer.
func (s *Sender) chainMiddleware() (SendFunc, error) {
	if len(s.cfg.Middleware) == 0 && s.cfg.Tracer == nil {
		return nil, nil
	}
	send := SendFunc(s.accept)
	if s.cfg.Tracer != nil {
		send = s.traced(send)
	}
	for i, wrap := range slices.Backward(s.cfg.Middleware) {
		if wrap == nil {
			return nil, fmt.Errorf("middleware %d is nil", i)
		}
		send = wrap(send)
		if send == nil {
			return nil, fmt.Errorf("middleware %d returned a nil SendFunc", i)
		}
	}
	return send, nil
}

// runMiddleware returns the message that reached accept. The result's onResult is set even with an error.
func (s *Sender) runMiddleware(ctx context.Context, m Message, parent Parent) (prepared, error) {
	c := &middlewareCall{topic: s.cfg.Topic, callerValue: m.Value, parent: parent}
	c.observers = c.firstObserver[:0]
	m.Headers = slices.Clone(m.Headers)
	panicked := true
	defer func() {
		if panicked { // the caller may recover, and a tracer must still end its span
			c.report(s.queue.failure(m.Key, errPanicked).split())
		}
	}()
	err := s.middleware(ctx, Outgoing{m, c})
	panicked = false

	c.mu.Lock()
	defer c.mu.Unlock()
	c.returned, c.callerValue = true, nil
	if !c.accepted {
		return prepared{onResult: c.report}, cmp.Or(err, c.refusal, errNotPassedOn)
	}
	p := prepared{Message: c.message, onResult: c.report}
	c.message = Message{} // c lives until the result is reported, and must not keep the value that long
	return p, err
}

// accept is the innermost SendFunc.
func (s *Sender) accept(ctx context.Context, out Outgoing) error {
	c, m := out.call, out.Message
	if c == nil {
		return errNewOutgoing
	}
	c.mu.Lock()
	callerValue := c.callerValue
	c.mu.Unlock()

	// The message is queued after the middleware has returned, and perhaps reused its buffers.
	if !sameSlice(m.Value, callerValue) {
		m.Value, m.Immutable = bytes.Clone(m.Value), true
	}
	buf := make(buffer, 0, (&broker.Message{Headers: m.Headers}).Size())
	m.Headers = buf.copyHeaders(nil, m.Headers)
	if m.Partition != nil {
		m.Partition = new(*m.Partition)
	}
	err := s.keyAndEncode(ctx, &m)

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.returned || c.accepted:
		return errPassedTwice
	case err != nil:
		c.refusal = err
		return err
	}
	c.message, c.accepted = m, true
	return nil
}

func sameSlice(a, b []byte) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

func (c *middlewareCall) report(r Receipt, err error) {
	c.mu.Lock()
	c.result, c.reported = Result{r, err}, true
	observers := c.observers
	c.mu.Unlock()
	for _, f := range slices.Backward(observers) {
		f(r, err)
	}
}
