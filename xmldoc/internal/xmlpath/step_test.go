package xmlpath

import (
	"strconv"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

// Walking the whole axis from each context node would test about n*n/2 nodes.
func TestOverlappingAxesAreWalkedOnce(t *testing.T) {
	const n = 1000
	tree, fault := xmltree.Parse([]byte("<r>" + strings.Repeat("<a/>", n) + "</r>"))
	if fault != nil {
		t.Fatal(fault)
	}
	tested := countNodeTests(t)
	for _, step := range []string{
		"a/following::a", "a/preceding::a", "a/following-sibling::a", "a/preceding-sibling::a", "a/following-sibling::a[1]", "a[preceding-sibling::a]",
	} {
		*tested = 0
		count, _, err := expect.Must(Compile("count(//"+step+")", nil))(t).AppendString(nil, tree, Limits{})
		if err != nil || string(count) != strconv.Itoa(n-1) || *tested < n || *tested > 3*n {
			t.Errorf("%s found %s nodes after testing %d: %v", step, count, *tested, err)
		}
	}
}

// countNodeTests makes every axis count the elements whose prefix it tests, until the test ends.
func countNodeTests(t *testing.T) *int {
	tested := new(int)
	for name, original := range axes {
		counting := original
		counting.walk = func(s *step, from xmltree.ID) {
			s.test.qualifier = func(tree *xmltree.Tree, n xmltree.ID) string {
				*tested++
				return tree.Prefix(n)
			}
			original.walk(s, from)
		}
		axes[name] = counting
		t.Cleanup(func() { axes[name] = original })
	}
	return tested
}
