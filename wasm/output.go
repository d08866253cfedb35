package wasm

import (
	"bytes"
	"log/slog"
	"slices"

	"github.com/waybill-go/waybill/wasm/internal/crash"
)

const (
	stdout = 1
	stderr = 2
)

// maxStderrStart is how many bytes of standard error are quoted in the error of a trap that
// follows no panic. That is enough for a failed assertion in C.
const maxStderrStart = 256

// A guestOutput buffers what a guest prints, so that it can be logged a line at a time.
type guestOutput struct {
	lines       [stderr + 1][]byte // the unfinished line of each file descriptor
	stderrStart []byte             // the start of standard error for this message
	panicText   []byte             // standard error since what looks like a panic, kept out of the log
}

// print logs text line by line.
func (in *instance) print(fd uint32, text []byte) {
	if err := in.countOutput(len(text)); err != nil {
		in.abort(err)
	}
	if fd == stderr {
		in.stderrStart = appendUpTo(in.stderrStart, text, maxStderrStart)
	}
	for piece := range bytes.Lines(text) {
		in.lines[fd] = appendUpTo(in.lines[fd], piece, maxText)
		if piece[len(piece)-1] == '\n' {
			in.flush(fd)
			in.abortIfStopped() // time in a slow log handler counts against the message
		}
	}
}

// flush logs the unfinished line of fd, if there is one.
func (in *instance) flush(fd uint32) {
	line := bytes.TrimSpace(in.lines[fd])
	in.lines[fd] = in.lines[fd][:0]
	switch {
	case len(line) == 0:
	case fd == stdout:
		in.log(slog.LevelInfo, line)
	case len(in.panicText) > 0 || crash.StartsPanic(line):
		in.panicText = append(append(in.panicText, line...), '\n')
	default:
		in.log(slog.LevelWarn, line)
	}
}

// logPanicText logs what looked like a panic, now that the guest hasn't died of one. Its lines
// are joined, so that the number of records is small whatever the guest printed.
func (in *instance) logPanicText() {
	if in.panicText == nil {
		return
	}
	for text := range slices.Chunk(bytes.TrimSpace(in.panicText), maxText) {
		in.log(slog.LevelWarn, text)
	}
	in.panicText = nil
}

func (in *instance) log(level slog.Level, text []byte) {
	in.module.cfg.Logger.Log(in.caller, level, "wasm module output", "text", printable(text), "sha256", in.module.sha256)
}

// countOutput counts n bytes against the current message's MaxOutputBytes.
func (in *instance) countOutput(n int) error {
	limit := in.module.cfg.MaxOutputBytes
	if n > limit-in.written {
		return exceeded("MaxOutputBytes", limit)
	}
	in.written += n
	return nil
}

func appendUpTo(buf, more []byte, limit int) []byte {
	return append(buf, more[:min(len(more), limit-len(buf))]...)
}
