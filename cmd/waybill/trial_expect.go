package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/waybill-go/waybill/broker"
)

// maxReported is how many messages have their differences shown.
const maxReported = 20

// An expectation is what --expect asks of a trial.
type expectation struct {
	name string // as the summary calls it
	// Either each says how an outcome differs from what all must be, or rows has the outcome of each message.
	each func(got outcome) []string
	rows []outcome

	seen, differing int
}

// check compares the outcome of the next message, and reports how it differs.
func (e *expectation) check(report io.Writer, message string, got outcome) {
	var differences []string
	switch {
	case e.each != nil:
		differences = e.each(got)
	case e.seen < len(e.rows):
		differences = compareOutcomes(got, e.rows[e.seen])
	}
	e.seen++
	if len(differences) == 0 {
		return
	}
	e.differing++
	if e.differing <= maxReported {
		for _, difference := range differences {
			fmt.Fprintln(report, printable(oneLine.Replace(message)+": "+difference))
		}
	}
}

// conclude returns an error unless all was as expected. A run without messages proves nothing, so it fails.
func (e *expectation) conclude(report io.Writer) error {
	switch {
	case e.seen == 0:
		return errors.New("there are no messages to try")
	case e.each == nil && e.seen != len(e.rows):
		return fmt.Errorf("%s needs a row for each message: it has %d, for %d", e.name, len(e.rows), e.seen)
	case e.differing > maxReported:
		return fmt.Errorf("%d of %d messages differ from %s; the first %d are shown", e.differing, e.seen, e.name, maxReported)
	case e.differing > 0:
		return fmt.Errorf("%d of %d messages differ from %s", e.differing, e.seen, e.name)
	}
	fmt.Fprintf(report, "%d of %[1]d messages are as expected\n", e.seen)
	return nil
}

// compareOutcomes lists how got differs from want. An expected error need only be a part of the text.
func compareOutcomes(got, want outcome) (differences []string) {
	switch {
	case got.failure != nil && want.failure != nil:
		if strings.Contains(*got.failure, *want.failure) {
			return nil
		}
		return compareBytes("the error", []byte(*got.failure), []byte(*want.failure))
	case got.failure != nil:
		return []string{"failed: " + *got.failure}
	case want.failure != nil:
		return []string{"got no error, want one"}
	case got.verdict != want.verdict:
		return []string{fmt.Sprintf("got %s, want %s", got.verdict, want.verdict)}
	}
	differences = append(compareBytes("the payload", got.payload, want.payload), compareCounts(len(got.outputs), len(want.outputs))...)
	for i := range min(len(got.outputs), len(want.outputs)) {
		// Show one output only: after one that is missing, all the rest would differ.
		if parts := compareOutputs(fmt.Sprint("output ", i+1), &got.outputs[i], &want.outputs[i]); len(parts) > 0 {
			return append(differences, parts...)
		}
	}
	return differences
}

func compareCounts(got, want int) []string {
	if got == want {
		return nil
	}
	return []string{fmt.Sprintf("the number of outputs is %d, want %d", got, want)}
}

func compareOutputs(name string, got, want *broker.Message) (differences []string) {
	differences = append(differences, compareBytes("the topic of "+name, topicBytes(got.Topic), topicBytes(want.Topic))...)
	differences = append(differences, compareBytes("the key of "+name, got.Key, want.Key)...)
	differences = append(differences, compareText("the header list of "+name, showHeaders(got.Headers), showHeaders(want.Headers))...)
	return append(differences, compareBytes("the value of "+name, got.Value, want.Value)...)
}

func showHeaders(headers []broker.Header) string {
	shown := make([]string, len(headers))
	for i, h := range headers {
		shown[i] = showBytes([]byte(h.Key)) + ": " + showBytes(h.Value)
	}
	return "[" + strings.Join(shown, ", ") + "]"
}

// showBytes quotes data as Go does, so that different bytes never look the same.
func showBytes(data []byte) string {
	text := string(data)
	switch {
	case data == nil:
		return "null"
	case strings.Contains(text, `"`) && !strings.ContainsFunc(text, needsEscape):
		return "`" + text + "`" // JSON and XML are easier to read without escaped quotes
	}
	return strconv.Quote(text)
}

func needsEscape(r rune) bool { return r == '`' || r == utf8.RuneError || !strconv.IsPrint(r) }

func compareBytes(what string, got, want []byte) []string {
	gotText, wantText := showBytes(got), showBytes(want)
	switch {
	case got == nil || want == nil || bytes.Equal(got, want):
	case bytes.Equal(norm.NFC.Bytes(got), norm.NFC.Bytes(want)): // an accent is a character of its own in only one, and they look the same
		gotText, wantText = strconv.QuoteToASCII(string(got)), strconv.QuoteToASCII(string(want))
	case gotText[0] != wantText[0]: // quote them alike, so that they line up
		gotText, wantText = strconv.Quote(string(got)), strconv.Quote(string(want))
	}
	return compareText(what, gotText, wantText)
}

// compareText shows two texts around the first place where they differ, and marks that place.
func compareText(what, got, want string) []string {
	if got == want {
		return nil
	}
	const before, width = 40, 100 // in characters
	a, b, same := []rune(got), []rune(want), 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	start := max(0, min(same-before, max(len(a), len(b))-width))
	excerpt := func(text []rune) string {
		part := append([]rune{}, text[start:min(start+width, len(text))]...)
		if start > 0 {
			part[0] = '…'
		}
		if start+width < len(text) {
			part = append(part, '…')
		}
		return string(part)
	}
	return []string{fmt.Sprintf("%s differs\n  got  %s\n  want %s\n       %*s^", what, excerpt(a), excerpt(b), same-start, "")}
}
