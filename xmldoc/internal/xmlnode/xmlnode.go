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

// AttributeSpace says how tabs and line breaks in an attribute are written. xmlquery
// keeps them, and doesn't say whether the source had them literally or as references.
type AttributeSpace struct{ escaper *strings.Replacer }

var (
	// LiteralSpace writes them as they are, like most sources. A parser turns them into spaces.
	LiteralSpace = AttributeSpace{strings.NewReplacer(markup...)}
	// EscapedSpace writes character references, so that a reader gets the value that the node has.
	EscapedSpace = AttributeSpace{strings.NewReplacer(append([]string{"\t", "&#9;", "\n", "&#10;", "\r", "&#13;"}, markup...)...)}

	markup      = []string{"&", "&amp;", "<", "&lt;", `"`, "&quot;"}
	textEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "\r", "&#13;")
)

// Text writes a document, or an element as a document, in UTF-8.
func Text(node *xmlquery.Node, spaces AttributeSpace) ([]byte, error) {
	if node == nil || node.Type != xmlquery.DocumentNode && node.Type != xmlquery.ElementNode {
		return nil, errors.New("the XML node is neither a document nor an element")
	}
	w := nodeWriter{AttributeSpace: spaces, bound: map[string]string{}}
	w.node(node, 0)
	if w.err != nil {
		return nil, w.err
	}
	if !w.hasRoot {
		return nil, errors.New("the XML document has no root element")
	}
	return w.out, nil
}

// A nodeWriter writes one tree, and tracks which namespace prefixes are in scope.
type nodeWriter struct {
	AttributeSpace
	out      []byte
	err      error
	hasRoot  bool              // whether an element has been written
	scope    []binding         // outermost first
	tagStart int               // where in scope the bindings of the open tag begin
	bound    map[string]string // the namespace of each prefix in scope
}

// A binding is a namespace declaration. shadowed is what its prefix meant outside the element.
type binding struct{ prefix, uri, shadowed string }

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
		w.node(child, depth)
		if len(w.out) > xmltree.MaxSize {
			w.err = fmt.Errorf("the XML node is larger than %d MiB", xmltree.MaxSize>>20)
		}
	}
}

func (w *nodeWriter) element(n *xmlquery.Node, depth int) {
	outer := len(w.scope)
	w.tagStart, w.hasRoot = outer, true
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
		w.attribute(strings.TrimSuffix("xmlns:"+b.prefix, ":"), b.uri)
	}
	w.write(">")
	w.children(n, depth)
	w.write("</", name, ">")
	for _, b := range slices.Backward(w.scope[outer:]) {
		w.bound[b.prefix] = b.shadowed
	}
	w.scope = w.scope[:outer]
}

// declare binds n's prefixes, except those that the open tag has bound.
func (w *nodeWriter) declare(n *xmlquery.Node) {
	nearer := w.scope[w.tagStart:]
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

// qualify returns a name with its prefix. xmlquery knows a name's namespace, but can lose its
// prefix when the namespace has several.
func (w *nodeWriter) qualify(prefix, local, uri string, element bool) string {
	if uri != "" && uri != prefix && uri != xmltree.XMLNamespace {
		prefix = w.prefixFor(uri, prefix, element)
	}
	if prefix == "" {
		return local
	}
	return prefix + ":" + local
}

// prefixFor returns a prefix that is bound to uri, the wanted one if it can.
// If none is, it binds one.
func (w *nodeWriter) prefixFor(uri, wanted string, element bool) string {
	usable := func(prefix string) bool { return element || prefix != "" }
	if usable(wanted) && w.bound[wanted] == uri {
		return wanted
	}
	for _, b := range slices.Backward(w.scope) {
		if b.uri == uri && usable(b.prefix) && w.bound[b.prefix] == uri {
			return b.prefix
		}
	}
	for i := 1; !usable(wanted) || wanted != "" && w.bound[wanted] != "" || binds(w.scope[w.tagStart:], wanted); i++ {
		wanted = "ns" + strconv.Itoa(i)
	}
	w.bind(wanted, uri)
	return wanted
}

func (w *nodeWriter) bind(prefix, uri string) {
	w.scope = append(w.scope, binding{prefix, uri, w.bound[prefix]})
	w.bound[prefix] = uri
}
