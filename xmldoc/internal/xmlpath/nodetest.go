package xmlpath

import (
	"fmt"

	"github.com/waybill-go/waybill/xmldoc/internal/xmlpath/syntax"
	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

// A nodeTest is the part of a step that picks nodes by kind or name, such as text() or cbc:ID.
type nodeTest struct {
	anyKind bool
	kind    xmltree.Kind
	local   string // "" for any
	// qualifier is nil for any, or reads the prefix or the namespace that must equal want.
	qualifier func(*xmltree.Tree, xmltree.ID) string
	want      string
}

func (t *nodeTest) matches(tree *xmltree.Tree, n xmltree.ID) bool {
	return t.anyKind || tree.Kind(n) == t.kind &&
		(t.local == "" || tree.Local(n) == t.local) &&
		(t.qualifier == nil || t.qualifier(tree, n) == t.want)
}

var kinds = map[string]xmltree.Kind{
	"": xmltree.Element, "text": xmltree.Text, "comment": xmltree.Comment, "processing-instruction": xmltree.Instruction,
}

func (p *planner) nodeTest(s syntax.Step) nodeTest {
	t := nodeTest{anyKind: s.Test.NodeType == "node", kind: kinds[s.Test.NodeType], local: s.Test.Local}
	if s.Test.NodeType != "" {
		return t
	}
	if s.Axis == "attribute" {
		t.kind = xmltree.Attribute
	}
	switch prefix := s.Test.Prefix; {
	case prefix == "" && t.local == "":
	case len(p.namespaces) == 0 || prefix == "xml" || prefix == "" && t.kind == xmltree.Attribute:
		t.qualifier, t.want = (*xmltree.Tree).Prefix, prefix
	default:
		t.qualifier, t.want = (*xmltree.Tree).Namespace, p.namespaces[prefix]
		if t.want == "" && prefix != "" {
			p.fail(fmt.Errorf("prefix %s is not bound: once one prefix has a namespace, each needs one", prefix))
		}
	}
	return t
}

func checkBindings(namespaces map[string]string) error {
	for prefix, uri := range namespaces {
		switch {
		case xmltree.NameLen(prefix) != len(prefix):
			return fmt.Errorf("%q is not a namespace prefix", prefix)
		case uri == "" && prefix != "":
			return fmt.Errorf("prefix %s is bound to an empty namespace", prefix)
		case prefix == "xml" && uri != xmltree.XMLNamespace:
			return fmt.Errorf("prefix xml is reserved for %s", xmltree.XMLNamespace)
		}
	}
	return nil
}
