package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// progress shows count on standard error, once the command has run for a second, until stop is called.
// It shows nothing if standard error isn't a terminal, or if the results are printed on a terminal
// too.
func (a *app) progress(resultsOnStdout bool) (count *atomic.Int64, stop func()) {
	count = new(atomic.Int64)
	if resultsOnStdout && isTerminal(a.stdout) {
		return count, func() {}
	}
	return count, a.showProgress(count.Load)
}

// showProgress is progress for a count that is kept elsewhere.
func (a *app) showProgress(count func() int64) (stop func()) {
	if !isTerminal(a.stderr) {
		return func() {}
	}
	const clearLine = "\r\x1b[K"
	start, done := time.Now(), make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for pause := time.Second; ; pause = 250 * time.Millisecond {
			select {
			case <-done:
				fmt.Fprint(a.stderr, clearLine)
				return
			case <-time.After(pause):
				n, took := count(), time.Since(start)
				fmt.Fprintf(a.stderr, "%s%d messages in %v, %.0f a second", clearLine, n, took.Round(time.Second), float64(n)/took.Seconds())
			}
		}
	})
	return func() { close(done); drawing.Wait() }
}
