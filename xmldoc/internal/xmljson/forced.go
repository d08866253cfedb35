package xmljson

import (
	"fmt"
	"strings"

	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

// A Shape is what a path is forced to.
type Shape uint8

// The shapes.
const (
	Natural Shape = iota
	Array
	Object
)

// Shapes is a tree of local names, with the shape forced on each. A nil *Shapes forces none.
type Shapes struct {
	shape Shape
	below map[string]*Shapes
}

// Force gives a shape to the elements at a path such as Order/Notes/Note.
func (s *Shapes) Force(path string, shape Shape) error {
	steps := strings.Split(strings.TrimPrefix(strings.TrimSpace(path), "/"), "/")
	for _, step := range steps {
		local := step[strings.IndexByte(step, ':')+1:]
		if local == "" || xmltree.NameLen(local) != len(local) || len(steps) < 2 {
			return fmt.Errorf("JSON path %.200q: want element names from the root down, such as Order/Notes/Note", path)
		}
		if s.below == nil {
			s.below = map[string]*Shapes{}
		}
		if s.below[local] == nil {
			s.below[local] = new(Shapes)
		}
		s = s.below[local]
	}
	if s.shape != Natural && s.shape != shape {
		return fmt.Errorf("JSON path %.200q is forced both to an array and to an object", path)
	}
	s.shape = shape
	return nil
}

func (s *Shapes) child(local string) (*Shapes, Shape) {
	if s == nil {
		return nil, Natural
	}
	if child := s.below[local]; child != nil {
		return child, child.shape
	}
	return nil, Natural
}
