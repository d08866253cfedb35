package sqlstore

import (
	"fmt"
	"slices"
	"strings"
)

// A Layout describes a component's tables at their newest version, and the way there
// from each older one. Open and Setup apply it, and DDL and UpgradeDDL print it.
type Layout struct {
	// Title names the component in the DDL's first line.
	Title string
	Names Names
	// State is a table with one row, which Store.Write locks. It gets the columns version
	// and name in front of those that are given here, which need defaults.
	State CreateTable
	// Create makes the other tables and the indexes. Any SQL goes last.
	Create []Change
	// Migrations[0] leads from version 1 to 2, and so on. To change the tables, edit
	// Create and add a Migration.
	Migrations []Migration
}

// A Migration upgrades the tables by one version.
type Migration struct {
	// Lock has the tables that Changes alter. The state table is always locked.
	Lock []string
	// Changes of rows go last. On MySQL any other commits what came before it, which
	// an upgrade that is interrupted then does again.
	Changes []Change
}

// A Change is one statement of a Layout: a CreateTable, CreateIndex, AddColumn or SQL.
type Change interface{ statement(Dialect) string }

// CreateTable is the Change that creates a table.
type CreateTable struct {
	// Comment is one line, which goes above the statement.
	Comment string
	Name    string
	Columns []Column
	// Key has the columns of a primary key that has several.
	Key []string
	// ShortLived says that rows are deleted soon after they are inserted.
	ShortLived bool
}

// A Column is part of a CreateTable or an AddColumn.
type Column struct {
	Name string
	Type Type
	// Constraints are standard SQL, such as "NOT NULL DEFAULT 0".
	Constraints string
}

func (c Column) isPrimaryKey() bool {
	return c.Type == SerialKey || strings.Contains(c.Constraints, "PRIMARY KEY")
}

// Required returns a column that can't be null.
func Required(name string, typ Type) Column { return Column{name, typ, "NOT NULL"} }

// A Type is a column type. Each dialect has its own name for it.
type Type string

// The column types.
const (
	Integer Type = "integer"
	BigInt  Type = "bigint"
	Boolean Type = "boolean"
	Text    Type = "text"
	Bytes   Type = "bytes"
	// SizedBytes is Bytes whose length can be found without reading them.
	SizedBytes Type = "sized bytes"
	// IndexedText is a text that is compared byte by byte, and can be part of an index.
	// The component must keep it within MaxIndexedText.
	IndexedText Type = "indexed text"
	// SerialKey is a 64-bit primary key that the database counts up, and never uses twice.
	SerialKey Type = "serial key"
)

// MaxIndexedText is the most bytes in an IndexedText. MySQL may cut a longer one short without an error.
const MaxIndexedText = 512

// CreateIndex is the Change that creates an index.
type CreateIndex struct {
	Name, Table string
	// Columns are separated by commas.
	Columns string
	// Where, if set, says which rows the index needs. A dialect may index the others too.
	Where string
}

// AddColumn is the Change that adds a column to a table.
type AddColumn struct {
	Table  string
	Column Column
}

// SQL is a Change that is written alike for every database. It has no arguments and no semicolon.
type SQL string

func (t CreateTable) statement(d Dialect) string {
	return "\n-- " + t.Comment + "\n" + d.createTable(t)
}
func (i CreateIndex) statement(d Dialect) string { return d.createIndex(i) }
func (c AddColumn) statement(d Dialect) string   { return d.addColumn(c) }
func (s SQL) statement(Dialect) string           { return string(s) }

// DDL returns the statements that create the tables, for a migration tool.
func (l Layout) DDL() string {
	return fmt.Sprintf("-- %s, version %d.\n", l.Title, l.version()) + script(l.createStatements())
}

// UpgradeDDL returns the statements that upgrade the tables from an older version to
// the newest, for a migration tool. They must run in one transaction.
func (l Layout) UpgradeDDL(from int) string {
	ddl := fmt.Sprintf("-- %s, from version %d to %d. Run it in one transaction.\n", l.Title, from, l.version())
	for version := from; l.canUpgrade(version); version++ {
		ddl += script(l.upgradeStatements(version))
	}
	return ddl
}

// version is the newest version.
func (l Layout) version() int { return len(l.Migrations) + 1 }

func (l Layout) canUpgrade(version int) bool { return version >= 1 && version < l.version() }

// createStatements makes the state table last, since that says that all the tables exist.
// The rows follow it, so that they commit together also where DDL commits.
func (l Layout) createStatements() []string {
	state := l.State
	state.Columns = slices.Concat([]Column{{"version", Integer, "PRIMARY KEY"}, {"name", Text, "NOT NULL"}}, state.Columns)
	d := l.Names.dialect
	changes := slices.Concat(l.Create, []Change{SQL(d.insertState(state.Name, l.version()))})
	firstRows := slices.IndexFunc(changes, func(c Change) bool { _, is := c.(SQL); return is })
	return l.statements(slices.Insert(changes, firstRows, Change(state)))
}

// upgradeStatements leads from one version to the next.
func (l Layout) upgradeStatements(from int) []string {
	m := l.Migrations[from-1]
	return slices.Concat(
		l.Names.dialect.lockTables(append([]string{l.State.Name}, m.Lock...)),
		l.statements(m.Changes),
		[]string{fmt.Sprintf("UPDATE %s SET version = %d", l.State.Name, from+1)},
	)
}

func (l Layout) statements(changes []Change) (statements []string) {
	for _, c := range changes {
		statements = append(statements, c.statement(l.Names.dialect))
	}
	return statements
}

func script(statements []string) string { return strings.Join(statements, ";\n") + ";\n" }
