package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrVersion is the error for tables whose version this release doesn't know.
var ErrVersion = errors.New("unknown table version")

func (l Layout) checkVersion(found int) error {
	if found != l.version() {
		return fmt.Errorf("%w: the tables have version %d, and this release of Waybill knows version %d", ErrVersion, found, l.version())
	}
	return nil
}

// ensureTables returns nil if the tables exist, or create is set and it has created them.
func (s *Store) ensureTables(ctx context.Context, create bool) error {
	var exist bool
	check := func(tx Tx) (err error) {
		exist, err = s.dialect.hasTables(tx, s.layout.State.Name)
		return err
	}
	if err := s.Read(ctx, check); err != nil || exist {
		return err
	}
	if !create {
		return errors.New("the tables are missing: call Setup, or run the statements from DDL")
	}
	return s.changeSchema(ctx, func(tx Tx) ([]string, error) {
		// Another replica may have created them while this one waited for the lock.
		if err := check(tx); err != nil || exist {
			return nil, err
		}
		return s.layout.createStatements(), nil
	})
}

// ensureVersion upgrades the tables, one version a transaction, until they have the newest.
func (s *Store) ensureVersion(ctx context.Context) error {
	for {
		var version int
		err := s.Read(ctx, func(tx Tx) (err error) {
			version, err = s.readState(tx)
			return err
		})
		if err != nil {
			return err
		}
		if !s.layout.canUpgrade(version) {
			return s.layout.checkVersion(version)
		}
		if err := s.upgrade(ctx, version); err != nil {
			return fmt.Errorf("upgrade the tables from version %d, which their owner can also do with the statements from UpgradeDDL: %w", version, err)
		}
	}
}

// readState sets the Store's id, and returns the tables' version.
func (s *Store) readState(tx Tx) (version int, err error) {
	err = tx.QueryRow(s.Statement(`SELECT version, name FROM `+s.layout.State.Name)).Scan(&version, &s.id)
	if err != nil {
		return 0, fmt.Errorf("read the version: %w", err)
	}
	return version, nil
}

// upgradePause is how long the application has the tables to itself between two tries to lock them.
const upgradePause = 2 * time.Second

// upgrade runs one migration. While the tables are in use, it keeps trying until ctx ends.
func (s *Store) upgrade(ctx context.Context, from int) error {
	for {
		err := s.changeSchema(ctx, func(tx Tx) ([]string, error) {
			// Another replica may have upgraded them while this one waited for the lock.
			if version, err := s.readState(tx); err != nil || version != from {
				return nil, err
			}
			return s.layout.upgradeStatements(from), nil
		})
		if !s.dialect.isLockTimeout(err) {
			return err
		}
		select {
		case <-time.After(upgradePause):
		case <-ctx.Done():
			return fmt.Errorf("a long transaction, such as a backup's, is using them: %w", ctx.Err())
		}
	}
}

func (s *Store) changeSchema(ctx context.Context, plan func(Tx) (statements []string, err error)) error {
	return s.transact(ctx, false, func(tx Tx) error {
		return s.dialect.changeSchema(tx, s.layout.Names.schema, func() ([]string, error) { return plan(tx) })
	})
}
