package services

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/waybill-go/waybill/internal/lines"
)

var (
	noBreakSpace  = regexp.MustCompile(`(?m)(^ *|:)\x{A0}`)
	reservedStart = regexp.MustCompile(`(?m)^ *\t|(^|[:,\[{-] ) *[@%\x60]`)
)

// explainSyntaxError returns the line of the fault in a text that isn't valid YAML, and the reason.
// The YAML library's errors have neither a type nor a position, so both come from parsing the text again.
func explainSyntaxError(text string) (line int, reason string) {
	if at := noBreakSpace.FindStringIndex(text); at != nil {
		return lineAt(text, at[1]), "a no-break space in place of a space"
	}
	// The library's error quotes an unknown alias, which may be a password that starts with *.
	// So its error is shown only for a text without aliases.
	line, suspect, err := findSyntaxError(strings.ReplaceAll(text, "*", "x"))
	switch {
	case err == nil:
		line, _, _ = findSyntaxError(text)
		return line, "* refers to no anchor: put a value that starts with it in quotes"
	case reservedStart.MatchString(suspect):
		return line, "indent with spaces, and put a value that starts with @, % or ` in quotes"
	}
	return line, fmt.Sprintf("the parser says %q", err)
}

// maxReparse limits the bytes that findSyntaxError parses again.
const maxReparse = 8 << 20

// findSyntaxError returns the first line after the longest start of text that is valid YAML, the
// text from there to where the parser stopped, and the parser's error.
func findSyntaxError(text string) (line int, suspect string, err error) {
	in := lines.NewReader(strings.NewReader(text))
	_, err = decodeAll(in)
	if err == nil {
		return 0, "", nil
	}
	// The parser may have read past the fault, as after a quote that isn't closed, so go back line by line.
	read := strings.SplitAfter(text, "\n")[:in.Line()]
	line = len(read)
	for parsed := 0; line > 1 && parsed < maxReparse; line-- {
		before := strings.Join(read[:line-1], "")
		if _, invalid := decodeAll(strings.NewReader(before)); invalid == nil {
			break
		}
		parsed += len(before)
	}
	return line, strings.Join(read[line-1:], ""), err
}
