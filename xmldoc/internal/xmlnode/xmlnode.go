// Package xmlnode writes an xmlquery tree as text. xmlquery's own writer leaves out
// the namespaces that an element inherits, and repeats a stale encoding.
package xmlnode

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/antchfx/xmlquery"

	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

// Spaces says how tabs and line breaks in an attribute are written. xmlquery
// keeps them, and doesn't say whether the source had them bare or as references.
type Spaces struct{ escaper *strings.Replacer }

var (
	// Bare leaves them for a parser to turn into spaces, as in most sources.
	Bare = Spaces{strings.NewReplacer(markup...)}
	// Kept writes references, so that a reader gets the value that the node has.
	Kept = Spaces{strings.NewReplacer(append([]string{"\t", "&#9;", "\n", "&#10;", "\r", "&#13;"}, markup...)...)}

	markup      = []string{"&", "&amp;", "<", "&lt;", `"`, "&quot;"}
	textEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "\r", "&#13;")
)

// Text writes a document, or an element as a document, in UTF-8.
func Text(node *xmlquery.Node, spaces Spaces) ([]byte, error) {
	if node == nil || node.Type != xmlquery.DocumentNode && node.Type != xmlquery.ElementNode {
		return nil, errors.New("the XML node is neither a document nor an element")
	}
	w := nodeWriter{Spaces: spaces, bound: map[string]string{}}
	if w.node(node, 0); w.err != nil {
		return nil, w.err
	}
	if !w.rooted {
		return nil, errors.New("the XML document has no root element")
	}
	return w.out, nil
}

type nodeWriter struct {
	Spaces
	out    []byte
	err    error
	rooted bool              // whether an element has been written
	scope  []binding         // outermost first
	own    int               // where in scope the bindings of the open tag begin
	bound  map[string]string // the namespace of each prefix in scope
}

type binding struct{ prefix, space, hides string }

func (w *nodeWriter) write(parts ...string) {
	for _, part := range parts {
		w.out = append(w.out, part...)
	}
}

func (w *nodeWriter) node(n *xmlquery.Node, depth int) {
	switch n.Type {
	case xmlquery.DocumentNode:
		w.children(n, depth)
	case xmlquery.ElementNode:
		w.element(n, depth+1)
	case xmlquery.TextNode, xmlquery.CharDataNode:
		w.write(textEscaper.Replace(n.Data))
	case xmlquery.CommentNode:
		w.write("<!--", n.Data, "-->")
	case xmlquery.NotationNode:
		w.write("<!", n.Data, ">")
	case xmlquery.ProcessingInstruction:
		if n.ProcInst != nil {
			w.write("<?", n.ProcInst.Target, " ", n.ProcInst.Inst, "?>")
		}
	}
}

func (w *nodeWriter) children(n *xmlquery.Node, depth int) {
	if depth > xmltree.MaxDepth {
		w.err = fmt.Errorf("the XML node is nested deeper than %d levels", xmltree.MaxDepth)
	}
	for child := n.FirstChild; child != nil && w.err == nil; child = child.NextSibling {
		if w.node(child, depth); len(w.out) > xmltree.MaxSize {
			w.err = fmt.Errorf("the XML node is larger than %d MiB", xmltree.MaxSize>>20)
		}
	}
}

func (w *nodeWriter) element(n *xmlquery.Node, depth int) {
	outer := len(w.scope)
	w.own, w.rooted = outer, true
	w.declare(n)
	// A root declares all that it inherits, as a value such as an xsi:type may use a prefix.
	for parent := n.Parent; depth == 1 && parent != nil; parent = parent.Parent {
		w.declare(parent)
	}
	name := w.qualify(n.Prefix, n.Data, n.NamespaceURI, true)
	w.write("<", name)
	for _, a := range n.Attr {
		if _, ok := declares(a); !ok {
			w.attribute(w.qualify(a.Name.Space, a.Name.Local, a.NamespaceURI, false), a.Value)
		}
	}
	for _, b := range w.scope[outer:] {
		w.attribute(strings.TrimSuffix("xmlns:"+b.prefix, ":"), b.space)
	}
	w.write(">")
	w.children(n, depth)
	w.write("</", name, ">")
	for _, b := range slices.Backward(w.scope[outer:]) {
		w.bound[b.prefix] = b.hides
	}
	w.scope = w.scope[:outer]
}

// declare binds n's prefixes, except those that the open tag has bound.
func (w *nodeWriter) declare(n *xmlquery.Node) {
	nearer := w.scope[w.own:]
	for _, a := range n.Attr {
		if prefix, ok := declares(a); ok && !binds(nearer, prefix) {
			w.bind(prefix, a.Value)
		}
	}
}

func binds(scope []binding, prefix string) bool {
	return slices.ContainsFunc(scope, func(b binding) bool { return b.prefix == prefix })
}

func (w *nodeWriter) attribute(name, value string) {
	w.write(" ", name, `="`, w.escaper.Replace(value), `"`)
}

func declares(a xmlquery.Attr) (prefix string, ok bool) {
	if a.Name.Space == "xmlns" {
		return a.Name.Local, true
	}
	return "", a.Name.Space == "" && a.Name.Local == "xmlns"
}

// qualify spells a name. xmlquery knows its namespace, but loses the prefix
// when a namespace has several.
func (w *nodeWriter) qualify(prefix, local, space string, element bool) string {
	if space != "" && space != prefix && space != xmltree.XMLSpace {
		prefix = w.prefixFor(space, prefix, element)
	}
	if prefix == "" {
		return local
	}
	return prefix + ":" + local
}

// prefixFor returns a prefix that is bound to space, the wanted one if it can.
// If none is, it binds one.
func (w *nodeWriter) prefixFor(space, wanted string, element bool) string {
	usable := func(prefix string) bool { return element || prefix != "" }
	if usable(wanted) && w.bound[wanted] == space {
		return wanted
	}
	for _, b := range slices.Backward(w.scope) {
		if b.space == space && usable(b.prefix) && w.bound[b.prefix] == space {
			return b.prefix
		}
	}
	for i := 1; !usable(wanted) || wanted != "" && w.bound[wanted] != "" || binds(w.scope[w.own:], wanted); i++ {
		wanted = "ns" + strconv.Itoa(i)
	}
	w.bind(wanted, space)
	return wanted
}

func (w *nodeWriter) bind(prefix, space string) {
	w.scope = append(w.scope, binding{prefix, space, w.bound[prefix]})
	w.bound[prefix] = space
}
