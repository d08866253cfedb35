package sqlstore

import (
	"fmt"
	"strings"
)

// standardSQL has the methods that a dialect can embed if its database follows the standard there.
type standardSQL struct{}

func (standardSQL) quote(name string) string {
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

func (standardSQL) size(column string) string { return "length(" + column + ")" }

func (standardSQL) createIndex(i CreateIndex) string {
	statement := fmt.Sprintf("CREATE INDEX %s ON %s (%s)", i.Name, i.Table, i.Columns)
	if i.Where != "" {
		statement += " WHERE " + i.Where
	}
	return statement
}

// typeNames has a database's names for the column types that aren't standard.
type typeNames map[Type]string

func (n typeNames) define(c Column, nameWidth int) string {
	name, ok := n[c.Type]
	if !ok {
		name = string(c.Type)
	}
	return strings.TrimSpace(fmt.Sprintf("%-*s %s %s", nameWidth, c.Name, name, c.Constraints))
}

func (n typeNames) createTable(t CreateTable) string {
	width := 0
	for _, c := range t.Columns {
		width = max(width, len(c.Name))
	}
	var lines []string
	for _, c := range t.Columns {
		lines = append(lines, "    "+n.define(c, width))
	}
	if t.Key != nil {
		lines = append(lines, "    PRIMARY KEY ("+strings.Join(t.Key, ", ")+")")
	}
	return "CREATE TABLE " + t.Name + " (\n" + strings.Join(lines, ",\n") + "\n)"
}

func (n typeNames) addColumn(c AddColumn) string {
	return "ALTER TABLE " + c.Table + " ADD COLUMN " + n.define(c.Column, 0)
}

// changeSchemaInTx is changeSchema for a database whose DDL is transactional, and
// whose lock ends with the transaction.
func changeSchemaInTx(tx Tx, lock Statement, plan func() ([]string, error)) error {
	if err := tx.Exec(lock); err != nil {
		return err
	}
	statements, err := plan()
	if err != nil || len(statements) == 0 {
		return err
	}
	return tx.Exec(Statement(script(statements)))
}

func wrongDialect(product string, err error) error {
	return fmt.Errorf("the database doesn't answer as %s does, so check Config.Dialect: %w", product, err)
}

// intQuery returns a function that runs a query whose result is one integer.
func intQuery(query Statement) func(Tx) (int, error) {
	return func(tx Tx) (value int, err error) {
		err = tx.QueryRow(query).Scan(&value)
		return value, err
	}
}
