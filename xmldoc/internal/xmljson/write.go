// Package xmljson writes a parsed XML document as JSON, in time linear in its size.
package xmljson

import (
	"slices"
	"strings"
	"sync"

	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

// maxPooled is the most entries that a writer's buffers may keep between documents.
const maxPooled = 1 << 18

// A writer converts one tree at a time. It writes a comma after every value, and closeBracket
// removes the last one.
type writer struct {
	tree    *xmltree.Tree
	groups  []group      // of the open elements, outermost first
	next    []xmltree.ID // for an element, the next one of its group
	scratch []byte
}

var writers = sync.Pool{New: func() any { return new(writer) }}

// Append appends the JSON for t to dst.
func Append(dst []byte, t *xmltree.Tree, forced *ForcedTypes, keepRoot bool) []byte {
	w := writers.Get().(*writer)
	w.tree, w.next = t, slices.Grow(w.next[:0], int(t.End(0)))[:t.End(0)]
	root := xmltree.ID(1)
	for t.Kind(root) != xmltree.Element {
		root++
	}
	forced, _ = forced.child(t.Local(root))
	if keepRoot {
		dst = member(append(dst, '{'), t.Name(root))
	}
	dst = w.element(dst, root, forced, true, false)
	if keepRoot {
		dst = closeBracket(dst, '}')
	}
	w.tree = nil
	if max(cap(w.next), cap(w.scratch)) <= maxPooled {
		writers.Put(w)
	}
	return dst[:len(dst)-1]
}

// element writes n. object makes it an object even if it holds only text, and preserve is
// whether xml:space asks to keep white space.
func (w *writer) element(out []byte, n xmltree.ID, forced *ForcedTypes, object, preserve bool) []byte {
	t := w.tree
	content, end := t.Content(n), t.End(n)
	kids := w.groupChildren(content, end)
	leaf := kids.from == kids.to
	if leaf && content == n+1 && !object && w.keepsText(&kids, content, end, preserve) {
		out, _ = w.textRun(out, content, end)
		return out
	}

	out = append(out, '{')
	for a := n + 1; a < content; a++ {
		name := t.Name(a)
		if name == "xml:space" {
			preserve = t.Value(a) == "preserve"
		}
		out = append(out, '"')
		if !leaf && w.findGroup(&kids, name) >= 0 {
			out = append(out, '@')
		}
		out = append(append(out, name...), `":"`...)
		out = w.endString(t.AppendValue(out, a), len(out))
	}
	if w.keepsText(&kids, content, end, preserve) {
		out = w.text(member(out, "#text"), content, end)
	}
	for i := kids.from; i < kids.to; i++ {
		out = w.group(out, w.groups[i], t.Local(n), forced, preserve)
	}
	w.groups = w.groups[:kids.from]
	return closeBracket(out, '}')
}

// group writes the children that share a name, as one member.
func (w *writer) group(out []byte, g group, parent string, forced *ForcedTypes, preserve bool) []byte {
	local := w.tree.Local(g.first)
	forced, typ := forced.child(local)
	array := g.first != g.last || typ == Array || typ == Default && strings.HasPrefix(parent, local)
	out = member(out, w.tree.Name(g.first))
	if array {
		out = append(out, '[')
	}
	for n := g.first; ; n = w.next[n] {
		out = w.element(out, n, forced, typ == Object, preserve)
		if n == g.last {
			break
		}
	}
	if array {
		return closeBracket(out, ']')
	}
	return out
}

// member writes a member's name. An XML name has no character that JSON must escape.
func member(out []byte, name string) []byte {
	return append(append(append(out, '"'), name...), '"', ':')
}

func closeBracket(out []byte, bracket byte) []byte {
	if last := len(out) - 1; out[last] == ',' {
		out = out[:last]
	}
	return append(out, bracket, ',')
}
