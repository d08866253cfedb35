package xmltree

import "strings"

// An unknownEntity is a reference to an entity that only the external DTD can declare. It may
// stand for any text, and between tags for elements too. Other parsers drop it, which silently
// changes a key. This parser records which nodes it affects, so the rest of the tree stays
// readable. Before reading a node, a caller checks UnknownValue or UnknownChild.
type unknownEntity struct {
	at     int  // the offset of the first one in the node
	direct bool // there is one in the element's own text, not only further down
}

// entityNameEnd returns the end of the name that follows the & at offset i.
func (t *Tree) entityNameEnd(i int) int {
	end := i + 1 + NameLen(t.src[i+1:])
	for end < len(t.src) && t.src[end] == ':' {
		end += 1 + tokenLen(t.src[end+1:])
	}
	return end
}

// recordUnknown records the reference at offset at. holder is the open element, whose
// ancestors it affects too, or the attribute that is being read.
func (p *parser) recordUnknown(at int, holder ID) {
	if p.unknown == nil {
		p.unknown = map[ID]unknownEntity{}
	}
	if !p.unknown[holder].direct {
		p.unknown[holder] = unknownEntity{at, true}
	}
	for n := holder; holder == p.open && n != 0; {
		n = p.Parent(n)
		if p.unknown[n].at != 0 {
			break
		}
		p.unknown[n] = unknownEntity{at: at}
	}
}

// NeedsDTD reports whether the document uses an entity of its external DTD.
func (t *Tree) NeedsDTD() bool { return t.unknown != nil }

// UnknownValue returns an error if an unknown entity could change the value or the descendants
// of n.
func (t *Tree) UnknownValue(n ID) *Error {
	if t.unknown == nil {
		return nil
	}
	return t.needsDTD(t.unknown[n])
}

// UnknownChild returns an error if an unknown entity could add children to n.
func (t *Tree) UnknownChild(n ID) *Error {
	if entity := t.unknown[n]; entity.direct && t.Kind(n) == Element {
		return t.needsDTD(entity)
	}
	return nil
}

// FirstUnknown returns the error for the first unknown entity in the document, or nil.
func (t *Tree) FirstUnknown() *Error {
	var first unknownEntity
	for _, entity := range t.unknown {
		if first.at == 0 || entity.at < first.at {
			first = entity
		}
	}
	return t.needsDTD(first)
}

// needsDTD returns the error for entity, or nil for the zero entity. It gives only the DTD's
// file name, because a URL can hold a secret.
func (t *Tree) needsDTD(entity unknownEntity) *Error {
	if entity.at == 0 {
		return nil
	}
	file, _, _ := strings.Cut(t.dtd, "?")
	file = file[strings.LastIndexAny(file, `/\@`)+1:]
	return t.refused(entity.at, "entity %q needs the external DTD %q, which is never fetched: write the text itself or a character reference",
		t.src[entity.at+1:t.entityNameEnd(entity.at)], file)
}
