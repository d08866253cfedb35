package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/internal/wait"
)

// ErrVersion is the error for tables that another release has laid out.
var ErrVersion = errors.New("unknown table version")

// DDL returns the statements that create the tables, for a migration tool.
func DDL(cfg Config) (string, error) {
	s, err := newStatements(cfg)
	if err != nil {
		return "", fmt.Errorf("outbox: %w", err)
	}
	return s.create, nil
}

// UpgradeDDL returns the statements that upgrade tables of version 1, for a
// migration tool. They must run in one transaction.
func UpgradeDDL(cfg Config) (string, error) {
	s, err := newStatements(cfg)
	if err != nil {
		return "", fmt.Errorf("outbox: %w", err)
	}
	return s.lockTables + s.upgrade, nil
}

// prepareTables creates or upgrades the tables if need be, and reads the outbox's name.
func (o *Outbox) prepareTables(ctx context.Context, create bool) error {
	var exist bool
	err := o.db.QueryRowContext(ctx, o.sql.exists, o.sql.stateName).Scan(&exist)
	switch {
	case err != nil:
		return err
	case !exist && !create:
		return errors.New("the tables are missing: call Setup, or run the statements from DDL")
	case !exist:
		if err := o.transact(ctx, false, o.createTables); err != nil {
			return err
		}
	}
	var found int
	err = o.read(ctx, func(tx session) error {
		if err := tx.get(o.sql.version).Scan(&found); err != nil {
			return fmt.Errorf("read the version: %w", err)
		}
		return tx.get(o.sql.name).Scan(&o.name)
	})
	switch {
	case err != nil:
		return err
	case found == 1:
		return o.upgradePatiently(ctx)
	}
	return checkVersion(found)
}

func (o *Outbox) createTables(tx session) error {
	if err := tx.exec(o.sql.lockSchema); err != nil {
		return err
	}
	var exist bool
	if err := tx.get(o.sql.exists, o.sql.stateName).Scan(&exist); err != nil || exist {
		return err
	}
	return tx.exec(o.sql.create)
}

// upgradePause is the time that the application has the tables to itself between two tries to lock them.
const upgradePause = 2 * time.Second

func (o *Outbox) upgradePatiently(ctx context.Context) error {
	for {
		err := o.transact(ctx, false, o.upgradeTables)
		if code := sqlState(err); code == lockTimeout || code == deadlock {
			if err = wait.Sleep(ctx, upgradePause); err == nil {
				continue
			}
			err = fmt.Errorf("a long transaction, such as a backup's, is using them: %w", err)
		}
		if err != nil {
			return fmt.Errorf("upgrade the tables from version 1, which their owner can also do with the statements from UpgradeDDL: %w", err)
		}
		return nil
	}
}

func (o *Outbox) upgradeTables(tx session) error {
	if err := tx.exec(o.sql.lockSchema); err != nil {
		return err
	}
	var found int
	if err := tx.get(o.sql.version).Scan(&found); err != nil || found != 1 {
		return err // another replica was quicker
	}
	return tx.exec(o.sql.lockTables + o.sql.upgrade)
}

func checkVersion(found int) error {
	if found != version {
		return fmt.Errorf("%w: the tables have version %d, and this release of Waybill knows version %d", ErrVersion, found, version)
	}
	return nil
}
