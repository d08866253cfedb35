package sqlstore_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/test/expect"
)

// atOnce runs f on several goroutines, as replicas that start together would.
func atOnce(t *testing.T, replicas int, f func() error) {
	t.Helper()
	var results []<-chan error
	for range replicas {
		results = append(results, expect.Go(f))
	}
	for _, result := range results {
		expect.OK(t, expect.Receive(t, result))
	}
}

// hasVersion3 checks that each migration has run, and only once.
func (d database) hasVersion3() {
	d.Helper()
	expect.Equal(d, d.number(`SELECT sum(version) FROM `+d.names.Table("_state")), 3)
	expect.Equal(d, d.number(`SELECT count(*) FROM `+d.names.Table("_printers")), 1)
	d.exec(`SELECT pages FROM ` + d.names.Table("_held"))
}

func TestReplicasThatStartTogetherCreateOrUpgradeOnce(t *testing.T) {
	for from := range 3 {
		t.Run(fmt.Sprint("from version ", from), func(t *testing.T) {
			onEachDatabase(t, func(d database) {
				if from > 0 {
					d.setup(from)
				}
				ids := make(chan string, 6)
				atOnce(d.T, cap(ids), func() error {
					store, err := sqlstore.Setup(d.ctx, d.db, d.layout(3))
					if err == nil {
						ids <- store.ID()
					}
					return err
				})
				d.hasVersion3()
				want := d.setup(3).ID()
				expect.Equal(d, len(want) >= 32, true)
				for range cap(ids) {
					expect.Equal(d, <-ids, want)
				}
			})
		})
	}
}

func TestOpenCreatesNothingButUpgradesAndKeepsTheRows(t *testing.T) {
	onEachDatabase(t, func(d database) {
		_, err := sqlstore.Open(d.ctx, d.db, d.layout(3))
		expect.Says(d, err, "call Setup")

		old := d.setup(1)
		d.exec(`INSERT INTO ` + d.names.Table("") + ` (lane) VALUES (7)`)
		expect.Equal(d, expect.Must(sqlstore.Open(d.ctx, d.db, d.layout(3)))(d).ID(), old.ID())
		d.hasVersion3()
		expect.Equal(d, d.number(`SELECT lane + pages FROM `+d.names.Table("")), 8)
	})
}

func TestAnOlderReleaseCanNeitherOpenNorWrite(t *testing.T) {
	onEachDatabase(t, func(d database) {
		old := d.setup(2)
		d.setup(3)
		expect.Is(d, old.Write(d.ctx, func(sqlstore.Tx) error { return errors.New("it ran") }), sqlstore.ErrVersion)
		_, err := sqlstore.Setup(d.ctx, d.db, d.layout(2))
		expect.Is(d, err, sqlstore.ErrVersion)
		expect.Says(d, err, "have version 3, and this release of Waybill knows version 2")

		d.exec(`UPDATE ` + d.names.Table("_state") + ` SET version = 0`)
		_, err = sqlstore.Setup(d.ctx, d.db, d.layout(3))
		expect.Is(d, err, sqlstore.ErrVersion)
	})
}

func TestAFailedMigrationLeavesTheVersionBeforeIt(t *testing.T) {
	onEachDatabase(t, func(d database) {
		d.setup(1)
		broken := d.layout(3)
		broken.Migrations[1].Changes = append(broken.Migrations[1].Changes, sqlstore.SQL(`DELETE FROM nowhere`))
		_, err := sqlstore.Open(d.ctx, d.db, broken)
		expect.Says(d, err, "upgrade the tables from version 2")
		expect.Equal(d, d.number(`SELECT version FROM `+d.names.Table("_state")), 2)
		d.setup(3)
		d.hasVersion3()
	})
}

func TestTheDDLDoesWhatSetupDoes(t *testing.T) {
	for from := 1; from <= 3; from++ {
		t.Run(fmt.Sprint("from version ", from), func(t *testing.T) {
			onEachDatabase(t, func(d database) {
				d.RunScript(d, d.layout(from).DDL())
				if from < 3 {
					d.RunScript(d, d.layout(3).UpgradeDDL(from))
				}
				d.hasVersion3()
				expect.Must(sqlstore.Open(d.ctx, d.db, d.layout(3)))(d)
			})
		})
	}
}

func TestWritesRunOneAtATimeAndRollBackOnAnError(t *testing.T) {
	onEachDatabase(t, func(d database) {
		store, state := d.setup(3), d.names.Table("_state")
		read, set := store.Statement(`SELECT edits FROM `+state), store.Statement(`UPDATE `+state+` SET edits = ? WHERE version = ?`)
		increment := func(tx sqlstore.Tx) error {
			var edits int
			if err := tx.QueryRow(read).Scan(&edits); err != nil {
				return err
			}
			return tx.Exec(set, edits+1, 3)
		}
		atOnce(d.T, 4, func() (err error) {
			for range 10 {
				err = errors.Join(err, store.Write(d.ctx, increment))
			}
			return err
		})
		failure := errors.New("out of paper")
		expect.Is(d, store.Write(d.ctx, func(tx sqlstore.Tx) error { return errors.Join(increment(tx), failure) }), failure)
		expect.Equal(d, d.number(string(read)), 40)
	})
}
