// Package krb5conf reads what a client needs from krb5.conf. gokrb5's reader skips include and includedir,
// and fails on nested blocks and on values that distributions ship, such as dns_canonicalize_hostname = fallback.
package krb5conf

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/waybill-go/waybill/internal/lines"
)

// maxFiles ends a loop of includes. maxDepth is far above the nesting of any known setting.
const maxFiles, maxDepth = 100, 8

// A File has the values of one or more files, with all that they include.
type File struct {
	values map[string][]string // by section, blocks and name, joined with newlines
	files  int
}

// Load reads a list of files, separated as in $PATH. As in MIT Kerberos, one of them must exist.
func Load(list string) (*File, error) {
	f := &File{values: map[string][]string{}}
	for _, path := range filepath.SplitList(list) {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := f.read(path); err != nil {
			return nil, err
		}
	}
	if f.files == 0 {
		return nil, fmt.Errorf("%s: %w", list, fs.ErrNotExist)
	}
	return f, nil
}

// Empty returns a File with no values.
func Empty() *File { return new(File) }

// All returns a setting's values in order, as for "realms", "EXAMPLE.COM", "kdc".
func (f *File) All(path ...string) []string { return f.values[strings.Join(path, "\n")] }

// Get returns a setting's first value, or "".
func (f *File) Get(path ...string) string {
	if values := f.All(path...); values != nil {
		return values[0]
	}
	return ""
}

// Off reports whether a setting of libdefaults is given as false.
func (f *File) Off(name string) bool {
	return slices.Contains([]string{"n", "no", "false", "nil", "0", "off"}, strings.ToLower(f.Get("libdefaults", name)))
}

// RealmOf returns the realm that domain_realm has for a host or its nearest domain, or "".
func (f *File) RealmOf(host string) string {
	for name := host; name != ""; {
		if realm := f.Get("domain_realm", name); realm != "" {
			return realm
		}
		if dot := strings.IndexByte(name, '.'); dot >= 0 {
			name = name[max(dot, 1):] // a.b.c, .b.c, b.c and so on
		} else {
			name = ""
		}
	}
	return ""
}

func (f *File) read(path string) error {
	f.files++
	if f.files > maxFiles {
		return fmt.Errorf("more than %d files are included, as in a loop", maxFiles)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	in := lines.NewReader(file)
	in.Limit("the file", 4)
	p := parser{File: f, include: func(directive, name string) error {
		if !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(path), name)
		}
		if directive == "includedir" {
			return f.readFolder(name)
		}
		return f.read(name)
	}}
	if err := lines.Each(in, func(_ int, line []byte) error { return p.parse(string(line)) }); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// includedName leaves out editors' and package managers' backups.
var includedName = regexp.MustCompile(`^([\w-]+|[^.].*\.conf)$`)

func (f *File) readFolder(path string) error {
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // a krb5.conf is often copied into a container without its folder
	}
	for _, entry := range entries {
		if err == nil && !entry.IsDir() && includedName.MatchString(entry.Name()) {
			err = f.read(filepath.Join(path, entry.Name()))
		}
	}
	return err
}

// A parser is the state within one file.
type parser struct {
	*File
	include func(directive, name string) error
	path    []string // the section, and the blocks that are open
	bare    string   // the last line's name if it had no value, since its { may be on this line
}

var (
	includeLine     = regexp.MustCompile(`^(include|includedir)\s+([^=\s].*)$`)
	trailingComment = regexp.MustCompile(`\s[#;].*`)
)

func (p *parser) parse(line string) error {
	line = strings.TrimSpace(trailingComment.ReplaceAllString(" "+line, ""))
	if line == "" {
		return nil
	}
	if line == "{" && p.bare != "" {
		line = p.bare + "={"
	}
	p.bare = ""
	name, value, isSetting := strings.Cut(line, "=")
	name, value = strings.Trim(name, " \t*\""), strings.Trim(value, " \t\"")
	switch include := includeLine.FindStringSubmatch(line); {
	case include != nil:
		return p.include(include[1], include[2])
	case line[0] == '[':
		p.path = []string{strings.Trim(line, "[]* \t")}
	case p.path == nil: // text before the first section is a comment
	case line[0] == '}' && len(p.path) > 1:
		p.path = p.path[:len(p.path)-1]
	case !isSetting:
		return errors.New("want [section], name = value, name = { or its }")
	case len(name) > 255 || len(p.path[0]) > 255 || len(p.path) > maxDepth:
		return fmt.Errorf("a name is longer than 255 bytes, or is in more than %d blocks", maxDepth)
	case value == "{":
		p.path = append(p.path, name)
	case value == "":
		p.bare = name
	default:
		key := strings.Join(p.path, "\n") + "\n" + name
		p.values[key] = append(p.values[key], value)
	}
	return nil
}
