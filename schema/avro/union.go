package avro

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// choices has the indexes of a union's branches, by what they are in JSON. -1 stands for none.
type choices struct {
	null, array, anyObject int // anyObject is the map
	scalars, records       []int
	objects                int // how many records and maps there are
	// orders has the scalars in the order in which they are tried, for the classes that several may take.
	orders [someBytes + 1][]int
}

var (
	errNoRecord  = errors.New("no record of the union has just these members")
	errAmbiguous = fmt.Errorf("the union is ambiguous: several of its records have these members, so name one in %q", codec.TypeMember)
	errTypeName  = errors.New("it names no record that the schema allows here")
)

func (n *node) setChoices() {
	n.choices = choices{null: -1, array: -1, anyObject: -1}
	for i, branch := range n.branches {
		switch {
		case branch.kind == kindNull:
			n.null = i
		case branch.kind == kindArray:
			n.array = i
		case branch.kind == kindMap:
			n.anyObject = i
			n.objects++
		case branch.isObject():
			n.records = append(n.records, i)
			n.objects++
		default:
			n.scalars = append(n.scalars, i)
		}
	}
	if len(n.scalars) < 2 {
		return
	}
	// A string is more likely a time than text that looks like one, but a number or bytes are seldom meant as a logical type.
	n.orders[aNumber] = n.scalarsWithLast((*node).isTime)
	n.orders[someBytes] = n.scalarsWithLast((*node).isDecimal)
	n.orders[aString] = n.scalarsWithLast(func(*node) bool { return false })
}

// scalarsWithLast sorts the scalar branches by kind, with the logical types after the integers, and some at the end.
func (n *node) scalarsWithLast(isLast func(*node) bool) []int {
	rank := func(i int) kind {
		switch branch := n.branches[i]; {
		case isLast(branch):
			return 2 * kindUnion
		case branch.logical != plain:
			return 2*kindLong + 1
		default:
			return 2 * branch.kind
		}
	}
	return slices.SortedStableFunc(slices.Values(n.scalars), func(a, b int) int { return cmp.Compare(rank(a), rank(b)) })
}

// recordNamed finds a record among a union's branches.
func (n *node) recordNamed(name []byte) (int, bool) {
	i, has := n.index[string(name)]
	return i, has && n.kind == kindUnion && n.branches[i].kind == kindRecord
}

// tagged finds the branch that a member names in Avro's own JSON, {"string": "x"}, unless a branch could have that member.
func (n *node) tagged(member []byte) (int, bool) {
	i, has := n.index[string(member)]
	return i, has && n.anyObject < 0 && !slices.ContainsFunc(n.records, func(record int) bool {
		_, isField := n.branches[record].index[string(member)]
		return isField
	})
}

// recordWith returns the one record of a union that has all these members, and needs no others.
func (n *node) recordWith(members [][]byte) (int, error) {
	found := -1
	for _, i := range n.records {
		if !n.branches[i].fits(members) {
			continue
		}
		if found >= 0 {
			return 0, errAmbiguous
		}
		found = i
	}
	if found < 0 {
		return 0, errNoRecord
	}
	return found, nil
}

func (n *node) fits(members [][]byte) bool {
	required := 0
	for _, name := range members {
		i, has := n.index[string(name)]
		if !has {
			return false
		}
		if n.fields[i].defaultJSON == nil {
			required++
		}
	}
	for i := range n.fields {
		if n.fields[i].defaultJSON == nil {
			required--
		}
	}
	return required >= 0
}

// enter writes the index of a union's branch, and returns the branch.
func (e *encoder) enter(union *node, i int) *node {
	e.out = binary.AppendVarint(e.out, int64(i))
	return union.branches[i]
}

// scalar writes v. In a union it takes the first branch that gives the same JSON back, or
// else the first that loses nothing, or else, for JSON, the widest float.
func (e *encoder) scalar(n *node, v *scalar) (err error) {
	if n.kind == kindUnion {
		switch {
		case v.class == aNull && n.null >= 0:
			e.enter(n, n.null)
			return nil
		case v.class == aNull || len(n.scalars) == 0:
			return wrongType{n, v.class}
		case len(n.scalars) > 1:
			return e.bestBranch(n, *v)
		}
		n = e.enter(n, n.scalars[0])
	}
	e.out, err = n.appendScalar(e.out, v)
	return err
}

func (e *encoder) bestBranch(n *node, v scalar) error {
	start, order := len(e.out), n.scalars
	if v.class >= aNumber && v.class <= someBytes && v.origin != fromDefault { // a default is of the first branch that takes it
		order = n.orders[v.class]
	}
	var reason error = wrongType{n, v.class}
	try := func(sameJSON bool) bool {
		for _, i := range order {
			branch := e.enter(n, i)
			out, err := branch.appendScalar(e.out, &v)
			if err == nil && (!sameJSON || e.givesBack(branch, out[len(e.out):], &v)) {
				e.out = out
				return true
			}
			if _, unfit := errors.AsType[wrongType](err); err != nil && !unfit {
				reason = err
			}
			e.out = e.out[:start]
		}
		return false
	}
	if v.origin == fromJSON && try(true) {
		return nil
	}
	v.exact = v.origin != fromDefault
	if try(false) {
		return nil
	}
	v.exact = false
	if v.origin == fromJSON && try(false) {
		return nil
	}
	return reason
}

// givesBack reports whether stored is v as JSON.
func (e *encoder) givesBack(n *node, stored []byte, v *scalar) bool {
	if n.kind == kindString || n.kind == kindEnum {
		return true
	}
	r := reader{data: stored}
	e.scratch, _ = r.scalar(e.scratch[:0], n)
	text := bytes.Trim(e.scratch, `"`)
	return bytes.Equal(text, v.text) && (len(text) < len(e.scratch)) == (v.class == aString)
}
