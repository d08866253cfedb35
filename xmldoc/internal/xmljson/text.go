package xmljson

import (
	"slices"
	"strings"

	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

// keepsText reports whether the content from n to end has text that goes into the JSON. White
// space alone is dropped as indentation if it lies between elements or spans lines, unless
// preserve is set.
func (w *writer) keepsText(kids *children, n, end xmltree.ID, preserve bool) bool {
	if kids.hasText || kids.from != kids.to && !preserve {
		return kids.hasText
	}
	found := false
	for t := w.tree; n < end; n = t.End(n) {
		if t.Kind(n) == xmltree.Text {
			if !preserve && strings.Contains(t.Value(n), "\n") {
				return false
			}
			found = true
		}
	}
	return found
}

// text writes the text from n to end: a string, or an array if elements divide it.
func (w *writer) text(out []byte, n, end xmltree.ID) []byte {
	start, runs := len(out), 0
	for n < end {
		if w.tree.Kind(n) != xmltree.Text {
			n = w.tree.End(n)
			continue
		}
		runs++
		if runs == 2 {
			out = slices.Insert(out, start, '[')
		}
		out, n = w.textRun(out, n, end)
	}
	if runs > 1 {
		return closeBracket(out, ']')
	}
	return out
}

// textRun writes the text from n up to the next element, and returns where that is.
func (w *writer) textRun(out []byte, n, end xmltree.ID) ([]byte, xmltree.ID) {
	out = append(out, '"')
	start := len(out)
	for t := w.tree; n < end && t.Kind(n) != xmltree.Element; n++ {
		if t.Kind(n) == xmltree.Text {
			out = t.AppendValue(out, n)
		}
	}
	return w.endString(out, start), n
}

// escapes has the characters that XML allows and a JSON string does not.
var escapes = [256]byte{'"': '"', '\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

// endString escapes out[start:] and closes the string.
func (w *writer) endString(out []byte, start int) []byte {
	for i, c := range out[start:] {
		if escapes[c] != 0 {
			out = w.escape(out, start+i)
			break
		}
	}
	return append(out, '"', ',')
}

func (w *writer) escape(out []byte, start int) []byte {
	w.scratch, out = append(w.scratch[:0], out[start:]...), out[:start]
	for _, c := range w.scratch {
		if letter := escapes[c]; letter != 0 {
			out, c = append(out, '\\'), letter
		}
		out = append(out, c)
	}
	return out
}
