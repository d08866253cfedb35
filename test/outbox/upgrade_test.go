package outbox_test

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// replaceTables replaces the tables with empty ones of a version, as testdata has them.
func (f *fixture) replaceTables(version string) {
	f.RunScript(f, `DROP TABLE waybill_outbox; DROP TABLE waybill_outbox_held; DROP TABLE waybill_outbox_state; DROP TABLE waybill_outbox_relays`)
	f.RunScript(f, string(expect.Must(os.ReadFile("testdata/"+version+"-"+f.Driver+".sql"))(f)))
}

func (f *fixture) downgrade() {
	if f.Dialect == outbox.MySQL {
		f.Skip("SKIPPED: MySQL never had tables of version 1")
	}
	f.replaceTables("v1")
}

func (f *fixture) reopen() {
	f.box = expect.Must(outbox.Open(f.ctx, f.db, outbox.Config{Dialect: f.Dialect}))(f)
}

// insertV1 inserts as version 1 does. The value has two letters, and the first is the key.
func (f *fixture) insertV1(value string, at, created time.Time) {
	message := "\x01" + string(binary.AppendVarint(nil, at.Unix())) + "\x00\x01\x00" + "\x02" + value[:1] + "\x04" + value +
		"\x02" + "\x22" + outbox.IDHeader + "\x04" + value
	lane := sha256.Sum256([]byte(string(binary.AppendVarint(nil, int64(len(f.topic)))) + f.topic + "\x02" + value[:1]))
	expect.Must(f.db.ExecContext(f.ctx, f.Bind(`INSERT INTO waybill_outbox (lane, created, topic, message) VALUES (?, ?, ?, ?)`),
		int64(binary.BigEndian.Uint64(lane[:])), created.UnixMilli(), f.topic, []byte(message)))(f)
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
		expect.Equal(f, f.parked()[0].Reason, "refused")

		f.sendTo("ours", "a2", "b1")
		f.sendV1("b2") // from a replica that still runs
		f.sendTo("ours", "b3")
		f.startTo(to(f.broker, "ours"), to(f.broker, ""))
		f.settles(1, 2)
		expect.OK(f, f.box.RetryAll(f.ctx))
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
					expect.Is(f, f.box.Relay(f.ctx, f.broker, f.cfg), outbox.ErrInDoubt)
					expect.OK(f, f.box.Resolve(f.ctx, true))
				} else {
					expect.OK(f, f.broker.Commit(f.ctx, group, broker.Offsets{{Topic: f.topic}: number}))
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
		f.RunScript(t, expect.Must(outbox.UpgradeDDL(outbox.Config{Dialect: d.Dialect}))(t))
		f.reopen()
		guard := expect.Must(f.db.ExecContext(f.ctx, `UPDATE waybill_outbox_state SET turn = turn WHERE version = 1`))(t)
		expect.Equal(t, expect.Must(guard.RowsAffected())(t), 0)

		// It can still read, and must take a new row for damaged and not send it.
		f.sendTo("partner", "a")
		var message []byte
		expect.OK(t, f.db.QueryRowContext(f.ctx, `SELECT message FROM waybill_outbox`).Scan(&message))
		expect.Equal(t, message[0], 2)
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
		expect.Says(t, f.box.RelayTo(f.ctx, impatient, to(f.broker, "ours")), "come from version 1")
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
			results = append(results, expect.Go(func() error { _, err := outbox.Setup(f.ctx, f.db, outbox.Config{Dialect: d.Dialect}); return err }))
		}
		for _, result := range results {
			expect.OK(t, expect.Receive(t, result))
		}
	})
}

func TestAnUpgradeThatWaitsForABackupLetsOrdersIn(t *testing.T) {
	f := newFixture(t, postgres(t))
	f.downgrade()
	backup := expect.Must(f.db.BeginTx(f.ctx, nil))(t)
	expect.Must(backup.ExecContext(f.ctx, `LOCK waybill_outbox IN ACCESS SHARE MODE`))(t)
	_, err := outbox.Open(expect.Within(t, 1500*time.Millisecond), f.db, outbox.Config{})
	expect.Says(t, err, "upgrade the tables")

	opened := expect.Go(func() error { _, err := outbox.Open(f.ctx, f.db, outbox.Config{}); return err })
	expect.Eventually(t, "the upgrade waits for its lock", func() (waits bool) {
		expect.OK(t, f.db.QueryRowContext(f.ctx, `SELECT count(*) > 0 FROM pg_locks WHERE relation = 'waybill_outbox'::regclass AND NOT granted`).Scan(&waits))
		return waits
	})
	f.sendV1("a0")
	expect.OK(t, backup.Rollback())
	expect.OK(t, expect.Receive(t, opened))
}
