package wasm

import (
	"bytes"
	"log/slog"
)

const (
	stdout = 1
	stderr = 2
)

// maxStderrStart is how many bytes of standard error are quoted in a trap's error. That is
// enough for a panic's message, without the stack trace that follows it.
const maxStderrStart = 256

// A guestOutput buffers what a guest prints, so that it can be logged a line at a time.
type guestOutput struct {
	lines       [stderr + 1][]byte // the unfinished line of each file descriptor
	stderrStart []byte             // the start of standard error for this message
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
	if line := bytes.TrimSpace(in.lines[fd]); len(line) > 0 {
		level := slog.LevelInfo
		if fd == stderr {
			level = slog.LevelWarn
		}
		in.module.cfg.Logger.Log(in.caller, level, "wasm module output", "text", printable(line), "sha256", in.module.sha256)
	}
	in.lines[fd] = in.lines[fd][:0]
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
