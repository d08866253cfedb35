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

// A writer follows every value with a comma, which closing a bracket takes back.
type writer struct {
	tree    *xmltree.Tree
	groups  []group      // of the open elements, outermost first
	next    []xmltree.ID // for an element, the next one of its group
	scratch []byte
}

var writers = sync.Pool{New: func() any { return new(writer) }}

// Append appends the JSON for t to dst.
func Append(dst []byte, t *xmltree.Tree, shapes *Shapes, keepRoot bool) []byte {
	w := writers.Get().(*writer)
	w.tree, w.next = t, slices.Grow(w.next[:0], int(t.End(0)))[:t.End(0)]
	root := xmltree.ID(1)
	for t.Kind(root) != xmltree.Element {
		root++
	}
	shapes, _ = shapes.child(t.Local(root))
	if keepRoot {
		dst = member(append(dst, '{'), t.Name(root))
	}
	if dst = w.element(dst, root, shapes, true, false); keepRoot {
		dst = closing(dst, '}')
	}
	if w.tree = nil; max(cap(w.next), cap(w.scratch)) <= maxPooled {
		writers.Put(w)
	}
	return dst[:len(dst)-1]
}

// element writes n. preserve is whether xml:space asks to keep white space.
func (w *writer) element(out []byte, n xmltree.ID, shapes *Shapes, object, preserve bool) []byte {
	t := w.tree
	content, end := t.Content(n), t.End(n)
	f := w.gather(content, end)
	leaf := f.from == f.to
	if leaf && content == n+1 && !object && w.keepsText(&f, content, end, preserve) {
		out, _ = w.run(out, content, end)
		return out
	}

	out = append(out, '{')
	for a := n + 1; a < content; a++ {
		name := t.Name(a)
		if name == "xml:space" {
			preserve = t.Value(a) == "preserve"
		}
		if out = append(out, '"'); !leaf && w.find(&f, name) >= 0 {
			out = append(out, '@')
		}
		out = append(append(out, name...), `":"`...)
		out = w.endString(t.AppendValue(out, a), len(out))
	}
	if w.keepsText(&f, content, end, preserve) {
		out = w.text(member(out, "#text"), content, end)
	}
	for i := f.from; i < f.to; i++ {
		out = w.group(out, w.groups[i], t.Local(n), shapes, preserve)
	}
	w.groups = w.groups[:f.from]
	return closing(out, '}')
}

func (w *writer) group(out []byte, g group, parent string, shapes *Shapes, preserve bool) []byte {
	local := w.tree.Local(g.first)
	shapes, shape := shapes.child(local)
	array := g.first != g.last || shape == Array || shape == Natural && strings.HasPrefix(parent, local)
	if out = member(out, w.tree.Name(g.first)); array {
		out = append(out, '[')
	}
	for n := g.first; ; n = w.next[n] {
		if out = w.element(out, n, shapes, shape == Object, preserve); n == g.last {
			break
		}
	}
	if array {
		return closing(out, ']')
	}
	return out
}

// member writes a name, in which XML allows nothing that JSON escapes.
func member(out []byte, name string) []byte {
	return append(append(append(out, '"'), name...), '"', ':')
}

func closing(out []byte, bracket byte) []byte {
	if last := len(out) - 1; out[last] == ',' {
		out = out[:last]
	}
	return append(out, bracket, ',')
}
