// Package xpathquotes finds text without quotes in an XPath filter, as in @Status=Open. XPath reads
// such text as an element's name, so the filter would pass over every message.
package xpathquotes

import (
	"regexp"
	"strings"
)

var (
	literal  = regexp.MustCompile(`"[^"]*"|'[^']*'`)
	bareWord = regexp.MustCompile(`=\s*([\pL_][\pL\d_.-]*)\s*($|[\])]|\s(and|or)\s)`)
)

// A Word is something that an expression compares with.
type Word struct {
	Text string
	// InPredicate is set inside [ ], where an element's name may be meant.
	InPredicate bool
}

// Missing returns the words that expr compares with, and that have no quotes.
func Missing(expr string) (words []Word) {
	expr = literal.ReplaceAllString(expr, `""`)
	depth, counted := 0, 0
	for _, at := range bareWord.FindAllStringSubmatchIndex(expr, -1) {
		before := expr[counted:at[0]]
		depth, counted = depth+strings.Count(before, "[")-strings.Count(before, "]"), at[0]
		words = append(words, Word{expr[at[2]:at[3]], depth != 0})
	}
	return words
}
