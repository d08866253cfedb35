// Package crash turns what a dying guest leaves behind into one line that points at the
// guest's own code. All of its input is the guest's, and its results need making printable.
package crash

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"
)

// maxMessage is how many characters of a panic's message a report holds. The host cuts long
// text, which must not cost the reader the place.
const maxMessage = 400

const noMessage = "no message"

var (
	panicStart = regexp.MustCompile(`^(panic: |fatal error: |(thread '.*)?panicked at )`)
	rustPanic  = regexp.MustCompile(`(?s)panicked at (.*?:\d+)(?::\d+)?:\s(.*?)(?:\nnote: run with |$)`)
	rustcDir   = regexp.MustCompile(`^/rustc/[0-9a-f]+/`)
	goHeading  = regexp.MustCompile(`(?m)^(\[signal |goroutine \d+ .*\]:$|runtime stack:$)`)
	goFrame    = regexp.MustCompile(`(?m)^(?:created by )?(\S+?)(?:\([^()\n]*\)| in goroutine \d+)?\n\t?(.+\.go):(\d+)`)
)

// StartsPanic reports whether a line of standard error is the first of Go's or Rust's report of
// a panic.
func StartsPanic(line []byte) bool { return panicStart.Match(line) }

// Panic shortens what a guest printed, from a line that StartsPanic until it trapped with stack.
func Panic(text string, stack Stack) string {
	if strings.HasPrefix(text, "panic: ") || strings.HasPrefix(text, "fatal error: ") {
		return goPanic(text)
	}
	parts := rustPanic.FindStringSubmatch(text)
	if parts == nil {
		return oneLine(text) + stack.Where()
	}
	// Cargo gives relative paths for the files of the crate that it builds, and for no others.
	place := rustcDir.ReplaceAllString(parts[1], "")
	inLibrary := path.IsAbs(place) || strings.HasPrefix(place, "library/") || strings.Contains(place, `:\`)
	return placed("panicked", place, inLibrary, parts[2], stack)
}

func goPanic(text string) string {
	message, trace := text, ""
	if at := goHeading.FindStringIndex(text); at != nil {
		message, trace = text[:at[0]], text[at[0]:]
	}
	report := oneLine(strings.Replace(message, "runtime error: ", "", 1))
	for _, frame := range goFrame.FindAllStringSubmatch(trace, -1) {
		if function, file := frame[1], frame[2]; isOwnGo(function, file) {
			return fmt.Sprintf("%s, in %s (%s:%s)", report, path.Base(function), path.Base(file), frame[3])
		}
	}
	return report
}

// isOwnGo leaves out the kit, the standard library, whose paths name no host, and dependencies,
// whose directories have a version.
func isOwnGo(function, file string) bool {
	host, _, hasPath := strings.Cut(function, "/")
	return strings.HasPrefix(function, "main.") ||
		hasPath && strings.Contains(host, ".") && !strings.Contains(file, "@v") && !strings.Contains(function, "/waybill/wasm/guest.")
}

// An Abort is a call of AssemblyScript's abort, which a throw or a failed check ends in.
type Abort struct {
	Message, File string
	Line          uint32
}

func (a *Abort) Error() string { return a.Report(nil) }

// Report describes an abort at the top of stack.
func (a *Abort) Report(stack Stack) string {
	if a.File == "" { // the guest called abort itself
		return "aborted: " + cmp.Or(oneLine(a.Message), noMessage) + stack.Where()
	}
	inLibrary := strings.HasPrefix(a.File, "~lib/")
	report := placed("aborted", fmt.Sprintf("%.200s:%d", a.File, a.Line), inLibrary, a.Message, stack)
	if inLibrary && len(stack) == 0 {
		report += " (build with --debug to see the caller)"
	}
	return report
}

// placed puts the guest's own function before a place that is in a library.
func placed(verb, place string, inLibrary bool, message string, stack Stack) string {
	if inLibrary && len(stack) > 0 {
		verb += " in " + stack[0] + ","
	}
	return fmt.Sprintf("%s at %.300s: %s", verb, place, cmp.Or(oneLine(message), noMessage))
}

func oneLine(text string) string {
	return fmt.Sprintf("%.*s", maxMessage, strings.ReplaceAll(strings.TrimSpace(text), "\n", " "))
}
