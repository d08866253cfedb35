// Package guest is the kit for writing a Waybill matcher or transform in Go.
//
// Either is one function, given to [Register] or [RegisterTransform] in an init
// function of package main. Build it with
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o module.wasm
//
// The package also compiles natively, so a unit test calls the function with a
// [Message] of its own. What a module prints goes to the host's log.
package guest

import (
	"bytes"
	"encoding/json"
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
	register(newProgram(judge, options))
}

var registered *program

func register(p *program) {
	if registered != nil {
		panic("guest.Register or RegisterTransform was called twice: a module is one matcher or one transform")
	}
	registered = p
}

// A program is a registered function with its arguments' type erased. A transform is one that
// emits its outputs and never matches.
type program struct {
	declaration
	setArgs func(text []byte) error
	judge   func(*Message) (Verdict, error)

	// Reused for each message.
	message Message
	headers []Header
}

func newProgram[A any](judge func(*Message, A) (Verdict, error), options []Option) *program {
	var args A
	var decoded []byte // the JSON that args came from; a caller sends the same with every batch
	p := &program{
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
		option(&p.declaration)
	}
	return p
}
