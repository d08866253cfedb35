package xmltree

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// Value returns the XPath string value of n. It may share memory with the
// document.
func (t *Tree) Value(n ID) string {
	if t.Kind(n) == Element {
		if first := t.Content(n); first+1 == t.End(n) && t.Kind(first) == Text {
			n = first
		}
	}
	if nd := &t.nodes[n]; nd.kind > Element && !nd.escaped {
		return t.src[nd.value.from:nd.value.to]
	}
	return string(t.AppendValue(nil, n))
}

// AppendValue appends the XPath string value of n to dst.
func (t *Tree) AppendValue(dst []byte, n ID) []byte {
	nd := &t.nodes[n]
	raw := t.src[nd.value.from:nd.value.to]
	switch {
	case nd.kind <= Element:
		for n++; n < nd.end; n++ {
			if t.Kind(n) == Text {
				dst = t.AppendValue(dst, n)
			}
		}
		return dst
	case !nd.escaped:
		return append(dst, raw...)
	case nd.kind == Comment || nd.kind == Instruction:
		return appendLines(dst, raw)
	case nd.tokens:
		words := bytes.FieldsFunc(appendUnescaped(nil, raw, true), func(r rune) bool { return r == ' ' })
		return append(dst, bytes.Join(words, []byte(" "))...)
	}
	return appendUnescaped(dst, raw, nd.kind.InTag())
}

// appendUnescaped appends text or an attribute value that the parser has checked.
func appendUnescaped(dst []byte, raw string, attribute bool) []byte {
	for {
		i := strings.IndexAny(raw, "&<")
		if i < 0 {
			i = len(raw)
		}
		start := len(dst)
		dst = appendLines(dst, raw[:i])
		for j := start; attribute && j < len(dst); j++ {
			dst[j] = max(dst[j], ' ') // a tab or a line break
		}
		raw = raw[i:]
		switch {
		case raw == "":
			return dst
		case raw[0] == '&':
			r, size := reference(raw)
			dst, raw = utf8.AppendRune(dst, r), raw[size:]
		default:
			var data string
			data, raw, _ = strings.Cut(raw[len(cdataOpen):], cdataClose)
			dst = appendLines(dst, data)
		}
	}
}

// appendLines appends s with each CRLF or CR turned into LF.
func appendLines(dst []byte, s string) []byte {
	for {
		line, rest, found := strings.Cut(s, "\r")
		dst = append(dst, line...)
		if !found {
			return dst
		}
		dst, s = append(dst, '\n'), strings.TrimPrefix(rest, "\n")
	}
}

// Blank reports whether text node n is written as white space alone. A
// character reference or a CDATA section is not, whatever it holds.
func (t *Tree) Blank(n ID) bool {
	value := t.nodes[n].value
	return blank.span(t.src[:value.to], int(value.from)) == int(value.to)
}
