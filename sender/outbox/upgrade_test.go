package outbox_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/testbed"
	"github.com/waybill-go/waybill/sender/outbox"
)

// downgrade replaces the tables with empty ones of version 1.
func (f *fixture) downgrade() {
	f.exec(`DROP TABLE waybill_outbox; DROP TABLE waybill_outbox_held; DROP TABLE waybill_outbox_state; DROP TABLE waybill_outbox_relays`)
	f.exec(string(testbed.Must(os.ReadFile("testdata/v1-" + f.driver + ".sql"))(f)))
}

func (f *fixture) reopen() {
	f.box = testbed.Must(outbox.Open(f.ctx, f.db, outbox.Config{Dialect: f.dialect}))(f)
}

// insertV1 inserts as version 1 does. The value has two letters, and the first is the key.
func (f *fixture) insertV1(value string, at, created time.Time) {
	message := "\x01" + string(binary.AppendVarint(nil, at.Unix())) + "\x00\x01\x00" + "\x02" + value[:1] + "\x04" + value +
		"\x02" + "\x22" + outbox.IDHeader + "\x04" + value
	testbed.Must(f.db.ExecContext(f.ctx, `INSERT INTO waybill_outbox (lane, created, topic, message) VALUES ($1, $2, $3, $4)`,
		outbox.LaneOf(&broker.Message{Topic: f.topic, Key: []byte(value[:1])}, broker.Route{}), created.UnixMilli(), f.topic, []byte(message)))(f)
}

func (f *fixture) sendV1(values ...string) {
	for _, value := range values {
		f.insertV1(value, time.Now(), time.Now())
	}
}

func TestVersionOneUpgradesWithRowsPendingParkedAndHeld(t *testing.T) {
	inEachWay(t, func(f *fixture) {
		f.downgrade()
		f.sendV1("a0", "a1", "b0")
		f.exec(`INSERT INTO waybill_outbox_held SELECT id, lane, created, topic, CASE id WHEN 1 THEN 'refused' END, message FROM waybill_outbox WHERE id < 3`)
		f.exec(`DELETE FROM waybill_outbox WHERE id < 3`)
		f.reopen()
		testbed.Equal(f, f.parked()[0].Reason, "refused")

		f.sendTo("ours", "a2", "b1")
		f.sendV1("b2") // from a replica that still runs
		f.sendTo("ours", "b3")
		f.startTo(to(f.broker, "ours"), to(f.broker, ""))
		f.settles(1, 2)
		testbed.OK(f, f.box.RetryAll(f.ctx))
		f.settles(0, 0)
		f.holds("a0", "a1", "a2", "b0", "b1", "b2", "b3")
	})
}

func TestVersionOneUpgradesWithABatchNoted(t *testing.T) {
	for _, server := range []string{"has not stored it", "has stored it", "has lost the number"} {
		t.Run(server, func(t *testing.T) {
			exactlyOnce(t, func(f *fixture) {
				f.downgrade()
				f.sendV1("a0", "a1")
				group, number := testbed.Name(), int64(41)
				f.exec(fmt.Sprintf(`UPDATE waybill_outbox_state SET batch_rows = '[1]', batch_number = 42, batch_group = '%s', batch_topic = '%s'`, group, f.topic))
				if server != "has not stored it" {
					testbed.Put(f, f.broker, broker.Message{Topic: f.topic, Key: []byte("a"), Value: []byte("a0"), Partition: broker.Murmur2.Partition([]byte("a"), 3)})
					number++
				}
				if server == "has lost the number" {
					f.exec(`UPDATE waybill_outbox_state SET in_doubt = TRUE`)
					f.reopen()
					testbed.Is(f, f.box.Relay(f.ctx, f.broker, f.cfg), outbox.ErrInDoubt)
					testbed.OK(f, f.box.Resolve(f.ctx, true))
				} else {
					testbed.OK(f, f.broker.Commit(f.ctx, group, broker.Offsets{{Topic: f.topic}: number}))
					f.reopen()
				}
				f.start(f.broker)
				f.settles(0, 0)
				f.holds("a0", "a1")
			})
		})
	}
}

func TestTheRelayOfVersionOneCanChangeNothing(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		f := newFixture(t, d)
		f.downgrade()
		f.exec(testbed.Must(outbox.UpgradeDDL(outbox.Config{Dialect: d.dialect}))(t))
		f.reopen()
		guard := testbed.Must(f.db.ExecContext(f.ctx, `UPDATE waybill_outbox_state SET turn = turn WHERE version = 1`))(t)
		testbed.Equal(t, testbed.Must(guard.RowsAffected())(t), 0)

		// It can still read, and must take a new row for damaged and not send it.
		f.sendTo("partner", "a")
		var message []byte
		testbed.OK(t, f.db.QueryRowContext(f.ctx, `SELECT message FROM waybill_outbox`).Scan(&message))
		testbed.Equal(t, message[0], 2)
	})
}

func TestNoRowOvertakesThoseOfVersionOneThatNoRelayTakes(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		f := newFixture(t, d)
		f.downgrade()
		f.sendV1("a0")
		f.reopen()
		f.sendTo("ours", "a1")
		impatient := f.cfg
		impatient.Takeover = 50 * time.Millisecond
		testbed.Says(t, f.box.RelayTo(f.ctx, impatient, to(f.broker, "ours")), "come from version 1")
		f.holds()

		partner := f.partner()
		f.sendTo("partner", "a2")
		f.startTo(to(partner.broker, "partner"))
		f.startTo(to(f.broker, "ours", ""))
		f.settles(0, 0)
		f.holds("a0", "a1")
		partner.holds("a2")
	})
}

func TestReplicasCanUpgradeAtOnce(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		f := newFixture(t, d)
		f.downgrade()
		var results []<-chan error
		for range 6 {
			results = append(results, testbed.Go(func() error { _, err := outbox.Setup(f.ctx, f.db, outbox.Config{Dialect: d.dialect}); return err }))
		}
		for _, result := range results {
			testbed.OK(t, testbed.Receive(t, result))
		}
	})
}

func TestAnUpgradeThatWaitsForABackupLetsOrdersIn(t *testing.T) {
	f := newFixture(t, postgres(t))
	f.downgrade()
	backup := testbed.Must(f.db.BeginTx(f.ctx, nil))(t)
	testbed.Must(backup.ExecContext(f.ctx, `LOCK waybill_outbox IN ACCESS SHARE MODE`))(t)
	_, err := outbox.Open(testbed.Within(t, 1500*time.Millisecond), f.db, outbox.Config{})
	testbed.Says(t, err, "upgrade the tables")

	opened := testbed.Go(func() error { _, err := outbox.Open(f.ctx, f.db, outbox.Config{}); return err })
	testbed.Eventually(t, "the upgrade waits for its lock", func() (waits bool) {
		testbed.OK(t, f.db.QueryRowContext(f.ctx, `SELECT count(*) > 0 FROM pg_locks WHERE relation = 'waybill_outbox'::regclass AND NOT granted`).Scan(&waits))
		return waits
	})
	f.sendV1("a0")
	testbed.OK(t, backup.Rollback())
	testbed.OK(t, testbed.Receive(t, opened))
}
