package sqlstore

import (
	"errors"
	"fmt"
	"strings"
)

// maxIdentifier is PostgreSQL's limit in bytes, past which it cuts names short. It holds
// for every dialect, so that a name that works on one works on all.
const maxIdentifier = 63

// Names makes the quoted names of a component's tables and indexes. Each is
// the base name, which the user chooses, and a suffix, which the component does.
type Names struct {
	dialect      Dialect
	schema, base string
}

// NewNames checks the user's choices. An empty schema leaves that to the connection.
// longestSuffix is the longest that the component will pass to Table or Index.
func NewNames(kind Kind, schema, base, longestSuffix string) (Names, error) {
	d, known := dialects[kind]
	if !known {
		return Names{}, fmt.Errorf("unknown dialect %d", kind)
	}
	if !IsValidText(base) || !IsValidText(schema) {
		return Names{}, errors.New("the name of the table or schema has a NUL or isn't UTF-8")
	}
	if limit := maxIdentifier - len(longestSuffix); len(base) > limit {
		return Names{}, fmt.Errorf("table name %q is longer than %d bytes", base, limit)
	}
	if schema != "" {
		if err := d.checkSchema(schema); err != nil {
			return Names{}, err
		}
	}
	return Names{d, schema, base}, nil
}

// Table returns a table's name, with its schema.
func (n Names) Table(suffix string) string {
	if n.schema == "" {
		return n.Index(suffix)
	}
	return n.dialect.quote(n.schema) + "." + n.Index(suffix)
}

// Index returns an index's name. It has no schema, since an index is in that of its table.
func (n Names) Index(suffix string) string { return n.dialect.quote(n.base + suffix) }

// Explain adds the likely cause and the fix to an error, if the dialect knows them. A
// component calls it on each error that it returns or logs.
func (n Names) Explain(err error) error { return n.dialect.explain(err) }

// IsValidText reports whether every database stores s unchanged in a text column.
func IsValidText(s string) bool { return s == ToValidText(s) }

// ToValidText replaces NUL and bytes that aren't UTF-8 with U+FFFD.
func ToValidText(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}
