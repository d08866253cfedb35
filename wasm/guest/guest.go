// Package guest is the kit for writing a Waybill matcher in Go.
//
// A matcher is one function, given to [Register] in an init function of package
// main. Build it with
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o matcher.wasm
//
// The package also compiles natively, so a unit test calls the function with a
// [Message] of its own. What a matcher prints goes to the host's log.
package guest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"runtime/debug"
)

// A Verdict is the answer for one message. The zero Verdict is "no match".
type Verdict struct {
	Match   bool
	Payload []byte // handed to the caller with a match
}

// Register makes judge the module's matcher. Call it once, from an init
// function: in a module, main never runs.
//
// A wait's arguments are decoded from JSON into A, which is zero when there are
// none; in an `any`, numbers arrive as json.Number, so that long ids stay exact.
// If judge returns an error or panics, that message fails. It must not change
// the arguments, which later messages share.
func Register[A any](judge func(m *Message, args A) (Verdict, error), options ...Option) {
	if registered != nil {
		panic("guest.Register was called twice")
	}
	registered = newMatcher(judge, options)
}

var registered *matcher

// A matcher is a registered function with its arguments' type erased.
type matcher struct {
	declaration
	setArgs func(text []byte) error
	judge   func(*Message) (Verdict, error)
	message Message // reused, with its headers
}

func newMatcher[A any](judge func(*Message, A) (Verdict, error), options []Option) *matcher {
	var args A
	var decoded []byte // the JSON that args came from; a wait sends the same with every batch
	m := &matcher{
		setArgs: func(text []byte) error {
			if bytes.Equal(text, decoded) {
				return nil
			}
			var fresh A
			if len(text) > 0 {
				dec := json.NewDecoder(bytes.NewReader(text))
				dec.UseNumber()
				if err := dec.Decode(&fresh); err != nil {
					return err
				}
			}
			args, decoded = fresh, append(decoded[:0], text...)
			return nil
		},
		judge: func(m *Message) (Verdict, error) { return judge(m, args) },
	}
	for _, option := range options {
		option(&m.declaration)
	}
	return m
}

// panicked logs where a matcher panicked, and returns the message's error.
func panicked(value any) error {
	fmt.Fprintf(os.Stderr, "panic: %v\n\n%s", value, debug.Stack())
	return fmt.Errorf("matcher panicked: %v", value)
}
