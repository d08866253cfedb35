package xmljson

import "github.com/waybill-go/waybill/xmldoc/internal/xmltree"

// maxLinearSearch is the number of distinct names up to which searching a slice is faster than
// a map. Above it, the map keeps the conversion from taking quadratic time.
const maxLinearSearch = 16

// A group is the child elements that share a name, which become one JSON member. writer.next
// links them in a list.
type group struct{ first, last xmltree.ID }

// A children describes the content of one element, with its child elements grouped by name.
type children struct {
	from, to int            // its groups in writer.groups, in order of first appearance
	byName   map[string]int // indexes the groups once there are more than maxLinearSearch
	hasText  bool           // it has text other than white space
}

// groupChildren sorts the nodes from n to end, which are siblings, into groups.
func (w *writer) groupChildren(n, end xmltree.ID) children {
	t := w.tree
	kids := children{from: len(w.groups), to: len(w.groups)}
	for ; n < end; n = t.End(n) {
		switch t.Kind(n) {
		case xmltree.Text:
			kids.hasText = kids.hasText || !t.Blank(n)
		case xmltree.Element:
			if i := w.findGroup(&kids, t.Name(n)); i >= 0 {
				g := &w.groups[i]
				w.next[g.last], g.last = n, n
			} else {
				w.addGroup(&kids, n)
			}
		}
	}
	return kids
}

func (w *writer) addGroup(kids *children, n xmltree.ID) {
	w.groups = append(w.groups, group{n, n})
	kids.to++
	if kids.to-kids.from <= maxLinearSearch {
		return
	}
	if kids.byName == nil {
		kids.byName = map[string]int{}
	}
	for i := kids.from + len(kids.byName); i < kids.to; i++ {
		kids.byName[w.tree.Name(w.groups[i].first)] = i
	}
}

// findGroup returns the index of the group with that name, or -1.
func (w *writer) findGroup(kids *children, name string) int {
	if kids.byName != nil {
		if i, ok := kids.byName[name]; ok {
			return i
		}
		return -1
	}
	for i := kids.to - 1; i >= kids.from; i-- {
		if w.tree.Name(w.groups[i].first) == name {
			return i
		}
	}
	return -1
}
