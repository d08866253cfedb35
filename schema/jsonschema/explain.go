package jsonschema

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	lib "github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// A fault is one reason why a value doesn't fit. The library's own messages quote the value.
type fault struct {
	path []string
	text string
	// These show that an alternative wasn't the one meant.
	wrongType, wrongConstant bool
}

// rulesOut reports whether f rules out an alternative for the value at that depth.
func (f fault) rulesOut(depth int) bool {
	return f.wrongType && len(f.path) == depth || f.wrongConstant && len(f.path) <= depth+1
}

// explain returns one of the faults, and always the same one, though the library's order is random.
func explain(failure *lib.ValidationError) error {
	faults := faultsOf(failure)
	if len(faults) == 0 { // the steps ran out before the first
		return &codec.FieldError{Err: errors.New("the value doesn't fit the schema")}
	}
	first := slices.MinFunc(faults, func(a, b fault) int {
		return cmp.Or(slices.CompareFunc(a.path, b.path, compareSteps), cmp.Compare(a.text, b.text))
	})
	var err error = &codec.FieldError{Err: errors.New(first.text)}
	for _, step := range slices.Backward(first.path) {
		err = codec.In(step, err)
	}
	return err
}

// compareSteps puts element 2 before element 10.
func compareSteps(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

func faultsOf(e *lib.ValidationError) (faults []fault) {
	if e == nil {
		return nil
	}
	switch k := e.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, cause := range e.Causes {
			faults = append(faults, faultsOf(cause)...)
		}
		return faults
	case *kind.AnyOf, *kind.OneOf:
		if len(e.Causes) > 0 {
			return faultsOfAlternatives(e)
		}
	case *kind.Format:
		if errors.Is(k.Err, errTooSlow) {
			return nil
		}
	}
	return []fault{describe(e)}
}

// faultsOfAlternatives returns the faults of the only alternative that the value's type and
// constant members leave, as in a nullable record or a tagged union. Otherwise it blames the whole.
func faultsOfAlternatives(e *lib.ValidationError) []fault {
	var left [][]fault
	for _, cause := range e.Causes {
		faults := faultsOf(cause)
		if !slices.ContainsFunc(faults, func(f fault) bool { return f.rulesOut(len(e.InstanceLocation)) }) {
			left = append(left, faults)
		}
	}
	if len(left) == 1 {
		return left[0]
	}
	return []fault{{path: e.InstanceLocation, text: "fits none of the schema's alternatives"}}
}

func describe(e *lib.ValidationError) fault {
	at := func(format string, args ...any) fault {
		return fault{path: e.InstanceLocation, text: fmt.Sprintf(format, args...)}
	}
	member := func(name, text string) fault {
		return fault{path: append(slices.Clone(e.InstanceLocation), name), text: text}
	}
	switch k := e.ErrorKind.(type) {
	case *kind.Type:
		return fault{path: e.InstanceLocation, text: "got " + k.Got + ", want " + strings.Join(k.Want, " or "), wrongType: true}
	case *kind.Const:
		return fault{path: e.InstanceLocation, text: "isn't the schema's constant", wrongConstant: true}
	case *kind.Enum: // in draft 4, a constant is an enum of one
		return fault{path: e.InstanceLocation, text: "isn't one of the enum's values", wrongConstant: len(k.Want) == 1}
	case *kind.Required:
		return member(k.Missing[0], "is missing")
	case *kind.Dependency:
		return member(k.Missing[0], fmt.Sprintf("is missing, and %.200q needs it", k.Prop))
	case *kind.DependentRequired:
		return member(k.Missing[0], fmt.Sprintf("is missing, and %.200q needs it", k.Prop))
	case *kind.AdditionalProperties:
		return member(slices.Min(k.Properties), "the schema has no such field")
	case *kind.PropertyNames:
		// The library goes on writing to this error's location, so only the name is certain.
		return fault{text: fmt.Sprintf("the schema doesn't allow a member named %.200q", k.Property)}
	case *kind.FalseSchema:
		return at("the schema allows no value here")
	case *kind.Not:
		return at("fits what the schema has under not")
	case *kind.OneOf:
		return at("fits more than one of the schema's alternatives")
	case *kind.Format:
		return at("isn't %s", k.Want)
	case *kind.Pattern:
		return at("doesn't match the pattern %.200q", k.Want)
	case *kind.MinLength:
		return at("is shorter than %d characters", k.Want)
	case *kind.MaxLength:
		return at("is longer than %d characters", k.Want)
	case *kind.MinItems:
		return at("has fewer than %d elements", k.Want)
	case *kind.MaxItems:
		return at("has more than %d elements", k.Want)
	case *kind.UniqueItems:
		return at("elements %d and %d are equal", k.Duplicates[0], k.Duplicates[1])
	case *kind.Minimum:
		return at("is less than %s", decimal(k.Want))
	case *kind.Maximum:
		return at("is more than %s", decimal(k.Want))
	case *kind.ExclusiveMinimum:
		return at("isn't more than %s", decimal(k.Want))
	case *kind.ExclusiveMaximum:
		return at("isn't less than %s", decimal(k.Want))
	case *kind.MultipleOf:
		return at("isn't a multiple of %s", decimal(k.Want))
	}
	return at("doesn't meet the schema's %s", cmp.Or(strings.Join(e.ErrorKind.KeywordPath(), "/"), "rules"))
}

func decimal(r *big.Rat) string {
	digits, _ := r.FloatPrec()
	return r.FloatString(digits)
}
