// Package docs_test checks the manual: its Go samples compile, and its links lead somewhere.
package docs_test

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/test/expect"
)

const root = "../.."

// pages returns the manual's Markdown files.
func pages(t *testing.T) []string {
	found := expect.Must(filepath.Glob(root + "/docs/*.md"))(t)
	return append(found, root+"/README.md", root+"/CHANGELOG.md", root+"/examples/README.md")
}

var goBlock = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```$")

// A page's Go blocks are declarations. Each becomes a file of one package, with the
// imports that an editor would add, and errors give the page's own line numbers.
func TestSamplesCompile(t *testing.T) {
	expect.DependOnSources(t, root)
	importable := packagesByName(t)
	for _, page := range pages(t) {
		text := string(expect.Must(os.ReadFile(page))(t))
		blocks := goBlock.FindAllStringSubmatchIndex(text, -1)
		if len(blocks) == 0 {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			dir := t.TempDir()
			// An overlay puts the files in this module without writing to it.
			pkg := expect.Must(filepath.Abs("sample"))(t)
			overlay := map[string]string{}
			for i, at := range blocks {
				line := fmt.Sprintf("//line %s:%d\n", expect.Must(filepath.Abs(page))(t), 1+strings.Count(text[:at[2]], "\n"))
				name := fmt.Sprintf("block%d.go", i)
				overlay[filepath.Join(pkg, name)] = write(t, dir, name, withImports(t, line+text[at[2]:at[3]], importable))
			}
			overlayFile := write(t, dir, "overlay.json", string(expect.Must(json.Marshal(map[string]any{"Replace": overlay}))(t)))
			if out, err := exec.CommandContext(t.Context(), "go", "build", "-overlay", overlayFile, "./sample").CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}

// withImports makes a Go file of a block.
func withImports(t *testing.T, block string, importable map[string]string) string {
	file := expect.Must(parser.ParseFile(token.NewFileSet(), "", "package sample\n"+block, 0))(t)
	imported := map[string]bool{}
	for _, spec := range file.Imports {
		imported[path.Base(strings.Trim(spec.Path.Value, `"`))] = true
	}
	source := "package sample\n"
	for node := range ast.Preorder(file) {
		selector, ok := node.(*ast.SelectorExpr)
		if !ok {
			continue
		}
		name, ok := selector.X.(*ast.Ident)
		if ok && name.Obj == nil && importable[name.Name] != "" && !imported[name.Name] {
			imported[name.Name] = true
			source += fmt.Sprintf("import %q\n", importable[name.Name])
		}
	}
	return source + block
}

// packagesByName maps names to the import paths of the standard library and of Waybill's
// public packages. Of two with one name, the shorter path wins.
func packagesByName(t *testing.T) map[string]string {
	out := expect.Must(exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Name}} {{.ImportPath}}", "std", root+"/...").Output())(t)
	private := regexp.MustCompile(`(^|/)(internal|vendor|test)(/|$)`)
	paths := map[string]string{}
	for line := range strings.Lines(string(out)) {
		name, importPath, _ := strings.Cut(strings.TrimSpace(line), " ")
		if !private.MatchString(importPath) && (paths[name] == "" || len(importPath) < len(paths[name])) {
			paths[name] = importPath
		}
	}
	return paths
}

func write(t *testing.T, dir, name, text string) string {
	file := filepath.Join(dir, name)
	expect.OK(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}
