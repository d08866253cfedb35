package xmljson

import (
	"fmt"
	"strings"

	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

// A Type is the JSON type that the options force on the elements at a path.
type Type uint8

// The types. With Default, the usual rules decide.
const (
	Default Type = iota
	Array
	Object
)

// ForcedTypes holds the paths of JSONOptions.Arrays and Objects, as a tree of local names that
// the writer descends along with the document. A nil *ForcedTypes forces nothing.
type ForcedTypes struct {
	typ      Type
	children map[string]*ForcedTypes
}

// Force sets the type of the elements at a path such as Order/Notes/Note.
func (f *ForcedTypes) Force(path string, typ Type) error {
	steps := strings.Split(strings.TrimPrefix(strings.TrimSpace(path), "/"), "/")
	for _, step := range steps {
		local := step[strings.IndexByte(step, ':')+1:]
		if local == "" || xmltree.NameLen(local) != len(local) || len(steps) < 2 {
			return fmt.Errorf("JSON path %.200q: want element names from the root down, such as Order/Notes/Note", path)
		}
		if f.children == nil {
			f.children = map[string]*ForcedTypes{}
		}
		if f.children[local] == nil {
			f.children[local] = new(ForcedTypes)
		}
		f = f.children[local]
	}
	if f.typ != Default && f.typ != typ {
		return fmt.Errorf("JSON path %.200q is forced both to an array and to an object", path)
	}
	f.typ = typ
	return nil
}

func (f *ForcedTypes) child(local string) (*ForcedTypes, Type) {
	if f == nil {
		return nil, Default
	}
	if child := f.children[local]; child != nil {
		return child, child.typ
	}
	return nil, Default
}
