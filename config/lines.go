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
	garbled    bool // an escape or a character can't be read
}

// maxLines limits the entries of a file. Sterling's largest have a few thousand.
const maxLines = 50_000

// readLines returns the entries of a properties file, and stops at the first past maxLines. The library
// gets them one by one, because it tells no line numbers and stops at another product's fault.
func readLines(file, text string, d dialect) (lines []line) {
	for number, logical := range logicalLines(text, d) {
		l := line{source: Source{File: file, Line: number}}
		var ok bool
		if l.key, l.value, ok = unescape(logical); !ok {
			l.key, l.garbled = keyOf(logical), true
		}
		if lines = append(lines, l); len(lines) > maxLines {
			break
		}
	}
	return lines
}

func keyOf(logical string) string { return logical[:strings.IndexAny(logical+"=", "=: \t\f")] }

// kcatToJava escapes each backslash but the two that kcat, too, takes for escapes.
var kcatToJava = strings.NewReplacer(`\:`, ":", `\=`, "=", `\`, `\\`)

// logicalLines joins continued lines, and gives each the number of its first.
func logicalLines(text string, d dialect) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var joined strings.Builder
		first := 0
		for i, physical := range strings.Split(text, "\n") {
			physical = strings.TrimLeft(physical, " \t\f")
			if joined.Len() == 0 {
				if first = i + 1; physical == "" || physical[0] == '#' || physical[0] == '!' {
					continue
				}
				if d.verbatim(keyOf(physical)) {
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

func unescape(logical string) (key, value string, ok bool) {
	if logical[0] == '=' || logical[0] == ':' {
		return "", "", true // without a key, the library fails and leaves a goroutine
	}
	// The library would decode each half of a pair by itself.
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
