package config

import (
	"encoding/json"
	"iter"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"
)

// A line is a key and its value, as a file or an override gives them.
type line struct {
	key, value string
	source     Source
	unreadable bool // an escape or a character can't be read
}

// maxLines limits the entries of a file. Sterling's largest have a few thousand.
const maxLines = 50_000

// readLines returns the entries of a properties file. It stops after maxLines+1 of them.
//
// The properties library gets one entry at a time, because it reports no line numbers, and would stop
// at a malformed line that belongs to another product.
func readLines(file, text string, kind clientKind) (lines []line) {
	for number, logical := range logicalLines(text, kind) {
		l := line{source: Source{File: file, Line: number}}
		var ok bool
		l.key, l.value, ok = unescape(logical)
		if !ok {
			l.key, l.unreadable = keyOf(logical), true
		}
		lines = append(lines, l)
		if len(lines) > maxLines {
			break
		}
	}
	return lines
}

// keyOf returns the key of a line without decoding its escapes.
func keyOf(logical string) string { return logical[:strings.IndexAny(logical+"=", "=: \t\f")] }

// kcatToJava rewrites a value from kcat's syntax to Java's. In kcat's, only \: and \= are escapes.
var kcatToJava = strings.NewReplacer(`\:`, ":", `\=`, "=", `\`, `\\`)

// logicalLines skips comments and joins continued lines. It yields each result with the number of the
// line on which it starts.
func logicalLines(text string, kind clientKind) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var joined strings.Builder
		first := 0
		for i, physical := range strings.Split(text, "\n") {
			physical = strings.TrimLeft(physical, " \t\f")
			if joined.Len() == 0 {
				first = i + 1
				if physical == "" || physical[0] == '#' || physical[0] == '!' {
					continue
				}
				if kind.takesBackslashLiterally(keyOf(physical)) {
					physical = kcatToJava.Replace(physical)
				}
			}
			if backslashes := len(physical) - len(strings.TrimRight(physical, `\`)); backslashes%2 == 1 {
				joined.WriteString(physical[:len(physical)-1])
				continue
			}
			if !yield(first, joined.String()+physical) {
				return
			}
			joined.Reset()
		}
	}
}

var surrogatePair = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)

// unescape splits a line into its key and value, and decodes their escapes.
func unescape(logical string) (key, value string, ok bool) {
	if logical[0] == '=' || logical[0] == ':' {
		return "", "", true // without a key, the library fails and leaks a goroutine
	}
	// The library would decode each half of a UTF-16 surrogate pair by itself.
	logical = surrogatePair.ReplaceAllStringFunc(logical, func(escape string) string {
		if escape != `\\` {
			_ = json.Unmarshal([]byte(`"`+escape+`"`), &escape) // the pattern admits only valid pairs
		}
		return escape
	})
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	entry, err := loader.LoadBytes([]byte(logical))
	if err != nil {
		return "", "", false
	}
	key = entry.Keys()[0]
	value, _ = entry.Get(key)
	return key, value, !strings.ContainsRune(value, utf8.RuneError)
}
