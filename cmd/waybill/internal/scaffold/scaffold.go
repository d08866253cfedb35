// Package scaffold writes the project of a new matcher or transform.
package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/waybill-go/waybill/wasm"
)

// A project is made of the templates in the folders LANG, KIND and KIND-LANG, with its kind in
// place of {{kind}}. They end in .tmpl, so that no tool takes them for a part of this module.
//
//go:embed all:templates
var templates embed.FS

// kitDirs says, per language, where its kit is in wasm.Kits and where it goes in a project.
var kitDirs = map[string]struct{ from, to string }{
	"go":   {"guest", "kit/wasm/guest"},
	"rust": {"rust", "kit"},
}

// New writes a project in lang, "go" or "rust", to dir, which must be
// empty or not exist. The project holds a copy of its kit, so it builds offline.
func New(dir string, kind wasm.Kind, lang string) error {
	kit, ok := kitDirs[lang]
	if !ok {
		return fmt.Errorf("unknown language %q: choose go or rust", lang)
	}
	switch entries, err := os.ReadDir(dir); {
	case len(entries) > 0:
		return fmt.Errorf("%s is not empty", dir)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case dir == "":
		return errors.New("the project needs a directory")
	}
	for _, part := range []string{string(kind), lang, string(kind) + "-" + lang} {
		if err := copyTree(dir, templates, "templates/"+part, kind); err != nil {
			return err
		}
	}
	return copyTree(filepath.Join(dir, kit.to), wasm.Kits(), kit.from, kind)
}

// copyTree copies what is under root, except a kit's own tests.
func copyTree(dir string, fsys fs.FS, root string, kind wasm.Kind) error {
	return fs.WalkDir(fsys, root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || strings.HasSuffix(name, "_test.go") {
			return err
		}
		target := filepath.Join(dir, strings.TrimSuffix(strings.TrimPrefix(name, root), ".tmpl"))
		if entry.IsDir() {
			return os.MkdirAll(target, 0o777)
		}
		content, err := fs.ReadFile(fsys, name)
		if err != nil {
			return err
		}
		if strings.HasSuffix(name, ".tmpl") {
			content = bytes.ReplaceAll(content, []byte("{{kind}}"), []byte(kind))
		}
		return os.WriteFile(target, content, 0o666)
	})
}
