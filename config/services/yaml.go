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
	"github.com/waybill-go/waybill/config/internal/conftext"
)

// A document walks YAML nodes and collects the mistakes. Decoding into structs
// would lose the lines, and turn the key 0001 into a number.
type document struct {
	file     string
	mistakes config.Mistakes
	env      conftext.Expander
	size     int // with every alias written out, and then each sender's settings
}

// A field is a key with its value.
type field struct {
	name  string
	line  int
	value *yaml.Node
}

func (d *document) fail(line int, format string, args ...any) {
	if !d.exhausted() {
		d.mistakes = append(d.mistakes, config.Mistake{File: d.file, Line: line, Reason: fmt.Sprintf(format, args...)})
	}
}

// exhausted reports whether there are so many mistakes that checking on helps nobody.
func (d *document) exhausted() bool { return len(d.mistakes) >= conftext.MaxMistakes }

// maxSize limits what a file may grow to, counting nodeSize for each name or value besides its
// text. It has room for thousands of senders.
const maxSize, nodeSize = 32 << 20, 64

// grow adds to the document's size, and reports whether that is still within the limit.
func (d *document) grow(line, bytes int) bool {
	if d.size <= maxSize && d.size+bytes > maxSize {
		d.fail(line, "with each alias and each sender's settings written out, the file grows past %d MiB here", maxSize>>20)
	}
	d.size += bytes
	return d.size <= maxSize
}

// sizeOf is what a sender's settings hold, the secrets from the environment included.
func sizeOf(settings []config.Setting) (size int) {
	for _, s := range settings {
		size += nodeSize + len(s.Key) + len(s.Value)
		for _, name := range s.Source.Env {
			size += len(os.Getenv(name))
		}
	}
	return size
}

// measure walks the nodes as if each alias were written out, and reports whether that ends within the limit.
func (d *document) measure(n *yaml.Node, line int, open map[*yaml.Node]bool) bool {
	if n = resolve(n); open[n] {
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
	// An anchor comes before its aliases, so the greater line is the one being written out.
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
		d.fail(1, "the file is empty: want senders")
		return nil
	}
	for _, extra := range documents[1:] {
		d.fail(extra.Line, "a second YAML document: put all senders in one")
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

func resolve(n *yaml.Node) *yaml.Node {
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
			key := resolve(n.Content[i])
			f := field{key.Value, n.Content[i].Line, resolve(n.Content[i+1])}
			switch {
			case key.Kind != yaml.ScalarNode:
				d.fail(f.line, "%s: want a name before the colon", of.name)
			case key.Tag == "!!merge":
				merged = append(merged, items(f.value)...)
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

// items returns the items of a list, or else the node itself.
func items(n *yaml.Node) (nodes []*yaml.Node) {
	if n.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	for _, item := range n.Content {
		nodes = append(nodes, resolve(item))
	}
	return nodes
}
