package xmljson

import "github.com/waybill-go/waybill/xmldoc/internal/xmltree"

// few is the number of names up to which a scan beats a map. Past it the map
// keeps the time linear.
const few = 16

// A group is the children of one element that share a name. writer.next links them.
type group struct{ first, last xmltree.ID }

// A family is the content of one element.
type family struct {
	from, to int            // its groups in writer.groups, in order of first appearance
	byName   map[string]int // set once there are more than a few
	hasText  bool           // it has text other than white space
}

// gather sorts the nodes from n to end, which are siblings, into groups.
func (w *writer) gather(n, end xmltree.ID) family {
	t := w.tree
	f := family{from: len(w.groups), to: len(w.groups)}
	for ; n < end; n = t.End(n) {
		switch t.Kind(n) {
		case xmltree.Text:
			f.hasText = f.hasText || !t.Blank(n)
		case xmltree.Element:
			if i := w.find(&f, t.Name(n)); i >= 0 {
				g := &w.groups[i]
				w.next[g.last], g.last = n, n
			} else {
				w.add(&f, n)
			}
		}
	}
	return f
}

func (w *writer) add(f *family, n xmltree.ID) {
	w.groups = append(w.groups, group{n, n})
	if f.to++; f.to-f.from <= few {
		return
	}
	if f.byName == nil {
		f.byName = map[string]int{}
	}
	for i := f.from + len(f.byName); i < f.to; i++ {
		f.byName[w.tree.Name(w.groups[i].first)] = i
	}
}

// find returns the index of the group with that name, or -1.
func (w *writer) find(f *family, name string) int {
	if f.byName != nil {
		if i, ok := f.byName[name]; ok {
			return i
		}
		return -1
	}
	for i := f.to - 1; i >= f.from; i-- {
		if w.tree.Name(w.groups[i].first) == name {
			return i
		}
	}
	return -1
}
