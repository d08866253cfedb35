package services

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/config/internal/configfile"
)

// A document is a YAML file as a tree of nodes, with the errors found in it. It isn't decoded into
// structs, which would lose the line numbers, and turn the key 0001 into a number.
type document struct {
	file string
	errs config.Mistakes
	env  configfile.Expander
	size int // so far, against maxSize
}

// A field is a key with its value.
type field struct {
	name  string
	line  int
	value *yaml.Node
}

func (d *document) fail(line int, format string, args ...any) {
	if !d.tooManyErrors() {
		d.errs = append(d.errs, config.Mistake{File: d.file, Line: line, Reason: fmt.Sprintf(format, args...)})
	}
}

// tooManyErrors reports whether the check should stop.
func (d *document) tooManyErrors() bool { return len(d.errs) >= configfile.MaxMistakes }

// maxSize limits the size of a file with every alias expanded, since a few nested aliases can stand
// for gigabytes. Each name or value counts as nodeSize plus its text. That has room for thousands of
// senders.
const maxSize, nodeSize = 32 << 20, 64

// grow adds to the document's size, and reports whether that is still within the limit.
func (d *document) grow(line, bytes int) bool {
	if d.size <= maxSize && d.size+bytes > maxSize {
		d.fail(line, "with each alias and each service's settings written out, the file grows past %d MiB here", maxSize>>20)
	}
	d.size += bytes
	return d.size <= maxSize
}

// sizeOf returns the size of a service's settings, with the secrets from the environment.
func sizeOf(settings []config.Setting) (size int) {
	for _, s := range settings {
		size += nodeSize + len(s.Key) + len(s.Value)
		for _, name := range s.Source.Env {
			size += len(os.Getenv(name))
		}
	}
	return size
}

// measure adds up the size of n with every alias expanded, and reports whether that is within the
// limit. open has the anchors that n is inside of, to detect a cycle.
func (d *document) measure(n *yaml.Node, line int, open map[*yaml.Node]bool) bool {
	n = resolveAlias(n)
	if open[n] {
		d.fail(line, "an alias refers to a value that it is part of")
		return false
	}
	if !d.grow(line, nodeSize+len(n.Value)) {
		return false
	}
	if n.Anchor != "" {
		open[n] = true
		defer delete(open, n)
	}
	// An anchor comes before its aliases, so the greater line is that of the alias being expanded.
	return !slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return !d.measure(child, max(line, child.Line), open) })
}

// root returns the document's top node, or nil after a mistake.
func (d *document) root(text string) *yaml.Node {
	documents, err := decodeAll(strings.NewReader(text))
	if err != nil {
		line, reason := explainSyntaxError(text)
		d.fail(line, "not valid YAML, here or just below: %s", reason)
		return nil
	}
	if len(documents) == 0 {
		d.fail(1, "the file is empty: want senders or consumers")
		return nil
	}
	for _, extra := range documents[1:] {
		d.fail(extra.Line, "a second YAML document: put all services in one")
	}
	root := documents[0].Content[0]
	if !d.measure(root, root.Line, map[*yaml.Node]bool{}) {
		return nil
	}
	return root
}

// decodeAll returns the documents in a YAML stream that aren't empty.
func decodeAll(in io.Reader) (documents []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(in)
	for {
		next := new(yaml.Node)
		switch err := decoder.Decode(next); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, err
		case next.Content[0].Tag != "!!null":
			documents = append(documents, next)
		}
	}
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

func resolveAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// fields returns the fields of a mapping in order, then those that it merges with <<.
func (d *document) fields(of field) (fields []field) {
	taken := map[string]bool{}
	var visit func(n *yaml.Node, line int)
	visit = func(n *yaml.Node, line int) {
		if n.Kind != yaml.MappingNode {
			d.fail(line, "%s: want lines of name: value, indented below it", of.name)
			return
		}
		lines := map[string]int{}
		var merged []*yaml.Node
		for i := 0; i < len(n.Content); i += 2 {
			key := resolveAlias(n.Content[i])
			f := field{key.Value, n.Content[i].Line, resolveAlias(n.Content[i+1])}
			switch {
			case key.Kind != yaml.ScalarNode:
				d.fail(f.line, "%s: want a name before the colon", of.name)
			case key.Tag == "!!merge":
				merged = append(merged, listItems(f.value)...)
			case lines[f.name] != 0:
				d.fail(f.line, "%.100q is also on line %d", f.name, lines[f.name])
			case !taken[f.name]:
				fields = append(fields, f)
			}
			lines[f.name], taken[f.name] = f.line, true
		}
		for _, source := range merged {
			visit(source, source.Line)
		}
	}
	if of.value.Tag != "!!null" {
		visit(of.value, of.line)
	}
	return fields
}

// listItems returns the items of a list, or else the node itself.
func listItems(n *yaml.Node) (nodes []*yaml.Node) {
	if n.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	for _, item := range n.Content {
		nodes = append(nodes, resolveAlias(item))
	}
	return nodes
}
