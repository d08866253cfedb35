package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-go/waybill/internal/sqlstore"
)

type schemaFlag struct {
	Schema string `placeholder:"NAME" help:"The tables' schema. Default: the connection's."`
}

// A tableKind says how to find a component's tables. The command neither creates nor upgrades them.
type tableKind struct {
	name string
	// version is the one that opening leaves as it is. An upgrade would stop running replicas.
	version int
	// mark is a column that only this kind's state table has. The inbox has none.
	mark string
}

var (
	inboxTables  = tableKind{inboxName, 1, ""}
	outboxTables = tableKind{outboxName, 2, "turn"}
	waitsTables  = tableKind{"waits", 1, "consumer_group"}

	tableKinds = []tableKind{inboxTables, outboxTables, waitsTables}
)

// table returns the name that --table gave, or the default.
func (k tableKind) table(given string) string { return cmp.Or(given, "waybill_"+k.name) }

// find reports whether the tables exist. An older version is an error here, and a newer one when they are opened.
func (k tableKind) find(ctx context.Context, db database, schema, table string) (bool, error) {
	version, err := k.storedVersion(ctx, db, schema, table)
	switch {
	case err != nil:
		return false, fmt.Errorf("look for the %s: %w", k.name, err)
	case version != 0 && version < k.version:
		return false, fmt.Errorf("%s %q has version %d, and an upgrade to %d would stop the replicas that run on it: deploy the application with this release first",
			k.name, table, version, k.version)
	}
	return version != 0, nil
}

// need is find for tables that must exist. flag is the one that names them.
func (k tableKind) need(ctx context.Context, db database, schema, table, flag string) error {
	found, err := k.find(ctx, db, schema, table)
	if err == nil && !found {
		return missingTables(flag, k.missing(table))
	}
	return err
}

// storedVersion returns 0 if the tables are missing, or are of another kind.
func (k tableKind) storedVersion(ctx context.Context, db database, schema, table string) (int, error) {
	names, err := sqlstore.NewNames(db.kind, schema, table, "_state")
	if err != nil {
		return 0, usageError{err}
	}
	version, columns, err := names.Inspect(ctx, db.DB, "_state")
	stored := inboxTables
	for _, kind := range tableKinds {
		if slices.Contains(columns, kind.mark) {
			stored = kind
		}
	}
	if stored != k {
		return 0, err
	}
	return version, err
}

func (k tableKind) missing(table string) string { return fmt.Sprintf("no %s %q", k.name, table) }

// missingTables takes what missing returns.
func missingTables(flag string, missing ...string) error {
	return fmt.Errorf("the database has %s: check --db, or give %s and --schema as in the application's Config", strings.Join(missing, " and "), flag)
}
