package jsonschema

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	lib "github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// stepsFor limits the work on a value of that size in bytes. Schemas that apply each other twice take exponential
// time and memory, and the library can't be interrupted. A step is about one subschema applied to one member or element.
func stepsFor(size int) int { return min(100_000+32*size, 4_000_000+2*size) }

var errTooSlow = errors.New("checking the value against its schema takes too many steps")

// A validator is a compiled schema that counts its steps, so it serves one goroutine at a time.
type validator struct {
	root *lib.Schema
	// opposite is {"not": root}. Under a "not" the library stops early, and collects no errors.
	opposite  *lib.Schema
	stepsLeft int
}

func newValidator(docs documents) (_ *validator, err error) {
	var all []*lib.Schema
	c := lib.NewCompiler()
	c.DefaultDraft(lib.Draft7)
	c.UseLoader(docs)
	c.UseRegexpEngine(compilePattern)
	c.AssertVocabs()
	c.RegisterVocabulary(&lib.Vocabulary{ // it has no keywords, but is shown every subschema
		URL: "registry:///$steps",
		Compile: func(ctx *lib.CompilerContext, _ map[string]any) (lib.SchemaExt, error) {
			all = append(all, ctx.Enqueue(nil))
			return nil, nil
		},
	})

	const oppositeURL = "registry:///$not"
	v := &validator{}
	err = c.AddResource(oppositeURL, map[string]any{"not": map[string]any{"$ref": rootURL}})
	if err == nil {
		v.root, err = c.Compile(rootURL)
	}
	if err == nil {
		err = checkChains(all)
	}
	if err == nil {
		v.opposite, err = c.Compile(oppositeURL)
	}
	if err != nil {
		return nil, fmt.Errorf("the JSON schema can't check values: %.1000s", err.Error())
	}
	for _, s := range all {
		v.countSteps(s)
	}
	return v, nil
}

var unicodeEscape = regexp.MustCompile(`\\(?:u([[:xdigit:]]{4})|.)`)

// compilePattern uses Go's engine, whose time is linear. It spells JavaScript's \u00e9 as \x{00e9}.
func compilePattern(pattern string) (lib.Regexp, error) {
	return regexp.Compile(unicodeEscape.ReplaceAllStringFunc(pattern, func(escape string) string {
		if len(escape) == len(`\u00e9`) {
			return `\x{` + escape[2:] + `}`
		}
		return escape
	}))
}

// countSteps hooks into s as its format, which the library checks before it applies any subschema.
func (v *validator) countSteps(s *lib.Schema) {
	own := 1 + len(appliedInPlace(s)) + len(s.Required)/8
	perMember := 1 + len(s.PatternProperties)
	format := s.Format
	s.Format = &lib.Format{Validate: func(value any) error {
		v.stepsLeft -= own
		switch value := value.(type) {
		case map[string]any:
			v.stepsLeft -= len(value) * perMember
		case []any:
			v.stepsLeft -= len(value)
		case string:
			v.stepsLeft -= len(value) / 16
		}
		switch {
		case v.stepsLeft < 0:
			return errTooSlow
		case format != nil:
			return format.Validate(value)
		}
		return nil
	}}
	if format != nil {
		// Under the name "regex" the library would skip the hook, so the name is only for messages.
		s.Format.Name = "a valid " + format.Name
	}
}

// validate checks a value of that size in bytes, and that depth.
func (v *validator) validate(value any, size, depth int) error {
	steps := stepsFor(size)
	v.stepsLeft = steps
	fits := v.opposite.Validate(value) != nil
	switch {
	case v.stepsLeft < 0:
		return errTooSlow
	case fits:
		return nil
	}
	// Each step may now keep an error, with a copy of its path.
	v.stepsLeft = steps / (8 + depth)
	failure, _ := errors.AsType[*lib.ValidationError](v.root.Validate(value))
	return explain(failure)
}

// appliedInPlace returns the subschemas that s applies to the value itself, and not to a part of it.
func appliedInPlace(s *lib.Schema) []*lib.Schema {
	applied := slices.Concat([]*lib.Schema{s.Ref, s.RecursiveRef, s.Not, s.If, s.Then, s.Else}, s.AllOf, s.AnyOf, s.OneOf)
	applied = slices.AppendSeq(applied, maps.Values(s.DependentSchemas))
	for _, dependency := range s.Dependencies {
		subschema, _ := dependency.(*lib.Schema)
		applied = append(applied, subschema)
	}
	if s.DynamicRef != nil {
		applied = append(applied, s.DynamicRef.Ref)
	}
	return slices.DeleteFunc(applied, func(s *lib.Schema) bool { return s == nil })
}

// checkChains limits how deep the library recurses at one place in a value. That also refuses a cycle there.
func checkChains(all []*lib.Schema) error {
	anchored := map[string][]*lib.Schema{}
	for _, s := range all {
		if s.DynamicAnchor != "" {
			anchored[s.DynamicAnchor] = append(anchored[s.DynamicAnchor], s)
		}
	}
	heights := map[*lib.Schema]int{}
	var height func(s *lib.Schema, depth int) int
	height = func(s *lib.Schema, depth int) int {
		if depth > codec.MaxDepth {
			return depth
		}
		if heights[s] == 0 {
			applied := appliedInPlace(s)
			if s.DynamicRef != nil {
				applied = append(applied, anchored[s.DynamicRef.Anchor]...)
			}
			highest := 0
			for i := 0; i < len(applied) && highest <= codec.MaxDepth; i++ {
				highest = max(highest, height(applied[i], depth+1))
			}
			heights[s] = 1 + highest
		}
		return heights[s]
	}
	for _, s := range all {
		if height(s, 0) > codec.MaxDepth {
			return fmt.Errorf("%s leads in a circle, or through over %d schemas, without going into the value", s.Location, codec.MaxDepth)
		}
	}
	return nil
}
