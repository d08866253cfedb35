package wasm

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// ErrClosed is the error of a call on a closed Module.
var ErrClosed = errors.New("wasm: the module is closed")

// A LimitError reports that a module went past a limit, when it was loaded or
// on a message. A wait wraps it in a matchers.Error, which names the message.
type LimitError struct {
	Setting string // the field of Config, such as "Timeout"

	value any
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("the module exceeded %s (%v)", e.Setting, e.value)
}

func exceeded(setting string, value any) error { return &LimitError{Setting: setting, value: value} }

func isTimeout(err error) bool {
	limit, ok := errors.AsType[*LimitError](err)
	return ok && limit.Setting == "Timeout"
}

// withHash says which module a message failed in, since modules may be replaced while they run.
func withHash(sha256 string, err error) error { return fmt.Errorf("wasm %.12s: %w", sha256, err) }

// buildHelp is appended to the error for a module that was built the wrong way.
const buildHelp = "build a Go module with `GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o module.wasm`, " +
	"and a Rust one as a cdylib with `cargo build --release --target wasm32-unknown-unknown`"

// maxText is how many bytes of a guest's text go into one error or log record.
const maxText = 2048

// printable makes a guest's text safe for a log or a terminal: one short line
// without control characters.
func printable[T string | []byte](text T) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsGraphic(r):
			return r
		}
		return unicode.ReplacementChar
	}, string(text[:min(len(text), maxText)]))
}
