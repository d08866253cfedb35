// Package configfile has what the readers of the properties file and the services file share:
// reading text in any usual encoding, expanding ${NAME}, and suggesting a name for a typo.
package configfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize limits every file that is read.
const MaxSize = 4 << 20

// After MaxMistakes errors a check stops, and adds TooManyMistakes.
const (
	MaxMistakes     = 100
	TooManyMistakes = "the check stops here, after too many mistakes"
)

// ReadFile is os.ReadFile, but refuses a file larger than MaxSize.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, MaxSize>>20)
	}
	return data, err
}

var lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Decode detects the encoding of data and returns it as UTF-8. All line breaks become LF, and one is
// added at the end.
func Decode(data []byte) (string, error) {
	// DetermineEncoding looks at only the first 1 KB and drops its last character. So the sample
	// starts at the first byte that isn't ASCII, and has a character added.
	sample := slices.Concat(bytes.TrimLeftFunc(data, func(r rune) bool { return r < utf8.RuneSelf }), []byte("\n"))
	encoding, _, _ := charset.DetermineEncoding(sample, "")
	text, _, err := transform.String(unicode.BOMOverride(encoding.NewDecoder()), string(data))
	if strings.ContainsRune(text, 0) {
		return "", errors.New("a zero byte: the file isn't text, or is UTF-16 without a byte order mark")
	}
	return lineBreaks.Replace(text + "\n"), err
}

// Read returns the text of a file.
func Read(path string) (string, error) {
	data, err := ReadFile(path)
	if err != nil {
		return "", err
	}
	text, err := Decode(data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// ResolvePath resolves a path that is written in file: a relative one is relative to that file's
// folder.
func ResolvePath(file, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}

var reference = regexp.MustCompile(`\$\$\{|\$\{(?:(?:env:)?([A-Za-z_]\w*)\})?`)

// maxExpansion is several times the largest variable that an operating system passes on.
const maxExpansion = 1 << 20

// ErrExpansion is the error of an Expander that has reached its limit.
var ErrExpansion = fmt.Errorf("the environment variables here and in the other values add up to more than %d MiB", maxExpansion>>20)

// An Expander fills in environment variables, up to a limit on all its calls together.
type Expander struct{ added int }

// Expand replaces each ${NAME} and ${env:NAME} with that environment variable,
// and returns their names. $${ stands for ${.
func (e *Expander) Expand(text string) (expanded string, names []string, err error) {
	var done strings.Builder
	for {
		at := reference.FindStringSubmatchIndex(text)
		if at == nil {
			return done.String() + text, names, nil
		}
		value := "${"
		if text[at[0]:at[1]] != "$${" {
			if at[2] < 0 {
				return "", nil, errors.New("${ starts no ${NAME} of an environment variable, and providers such as ${file:…} aren't read: " +
					"put the value in the environment, or for the characters themselves write $${")
			}
			name := text[at[2]:at[3]]
			value = os.Getenv(name)
			if strings.TrimSpace(value) == "" {
				return "", nil, fmt.Errorf("the environment variable %s is not set", name)
			}
			e.added += len(value)
			if e.added > maxExpansion {
				return "", nil, ErrExpansion
			}
			names = append(names, name)
		}
		done.WriteString(text[:at[0]] + value)
		text = text[at[1]:]
	}
}

// Nearest returns the choice that is spelled most like word, and how many edits apart they are.
func Nearest(word string, choices []string) (nearest string, edits int) {
	word, edits = strings.ToLower(fmt.Sprintf("%.100s", word)), 1000
	for _, choice := range choices {
		if d := levenshtein.ComputeDistance(word, strings.ToLower(choice)); d < edits {
			nearest, edits = choice, d
		}
	}
	return nearest, edits
}

// Unknown returns the error text for a word that is none of the choices, with the nearest of them.
func Unknown(what, word string, choices []string) string {
	if i := strings.IndexAny(word, "=:"); i >= 0 { // a name ran into its value, which may be a secret
		word = word[:i+1] + "…"
	}
	text := fmt.Sprintf("unknown %s %.100q", what, word)
	if nearest, _ := Nearest(word, choices); nearest != "" {
		text += fmt.Sprintf("; the nearest is %q", nearest)
	}
	return text
}
