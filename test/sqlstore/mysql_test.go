package sqlstore_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
)

// onEachMySQL runs a test with some parameters in the data source name.
func onEachMySQL(t *testing.T, parameters string, test func(database)) {
	databases.EachMySQL(t, func(t *testing.T, d databases.DB) {
		test(newDatabase(t, d, d.With(parameters).Connect(t), baseName))
	})
}

func TestNoSettingOfTheConnectionChangesWhatIsStored(t *testing.T) {
	for _, parameters := range []string{
		"",
		"interpolateParams=true&multiStatements=true&parseTime=true&clientFoundRows=true",
		"sql_mode='ANSI,NO_BACKSLASH_ESCAPES,TRADITIONAL'&interpolateParams=true",
		"sql_mode=''&charset=latin1&time_zone='-11:00'",
		"charset=utf8&autocommit=0",
		"charset=utf8&interpolateParams=true&sql_mode=''",
	} {
		t.Run(parameters, func(t *testing.T) {
			onEachMySQL(t, parameters, func(d database) {
				q, document := d.queue(), "\xff\x00'\\📦"+strings.Repeat("\xc3", 3<<20)
				destinations := []string{"a", "A", "a ", "á", "", "📦", "📮", `'\"?`}
				for _, name := range destinations {
					q.add(name, "k"+name)
				}
				for _, name := range destinations {
					q.polls(q.NewPoller([]string{name}), "k"+name)
				}
				q.park("jam", 6)
				q.hold(destinations[6:7], 7)
				q.polls(q.NewPoller(destinations[6:7]), "k📮")
				q.polls(q.NewPoller(destinations[4:6]), "k!")
				expect.OK(d, q.Discard(d.ctx, []int64{6}))

				reason := strings.Repeat(`größer als 📦 '\"?`, 10_000)
				q.add("📦", document)
				q.park(reason, 9)
				for row, err := range q.Parked(d.ctx) {
					expect.OK(d, err)
					expect.Equal(d, []any{row.Destination, row.Reason == reason, string(row.Payload.document) == document}, []any{"📦", true, true})
				}
				expect.OK(d, q.Retry(d.ctx, []int64{9}))
				expect.OK(d, q.NewPoller([]string{"📦"}).Poll(d.ctx, func(row sqlstore.PendingRow[job]) {
					expect.Equal(d, time.Since(time.UnixMilli(row.Created)).Abs() < time.Hour, true)
				}))
			})
		})
	}
}

func TestTheApplicationGetsItsSessionBackAsItWas(t *testing.T) {
	for _, autocommit := range []string{"0", "1"} {
		onEachMySQL(t, "wait_timeout=777&lock_wait_timeout=888&autocommit="+autocommit, func(d database) {
			d.db.SetMaxOpenConns(1)
			check := func() {
				d.Helper()
				var settings string
				expect.OK(d, d.db.QueryRowContext(d.ctx, `SELECT concat_ws(' ', @@wait_timeout, @@lock_wait_timeout, @@autocommit + 0)`).Scan(&settings))
				expect.Equal(d, settings, "777 888 "+autocommit)
				d.exec(`COMMIT`)
			}
			connection := d.number(`SELECT connection_id()`)
			d.setup(1)
			store := d.setup(3)
			check()
			for _, result := range []error{nil, errors.New("out of paper")} {
				expect.Is(d, store.Write(d.ctx, func(sqlstore.Tx) error { return result }), result)
				check()
				expect.Is(d, store.Share(d.ctx, math.MaxInt64, func(sqlstore.Shared) error { return result }), result)
				check()
			}
			expect.Equal(d, d.number(`SELECT connection_id()`), connection)

			ctx, cancel := context.WithCancel(d.ctx)
			_ = store.Share(ctx, time.Minute, func(sqlstore.Shared) error { cancel(); return nil })
			check()
		})
	}
}

func TestALockTimeOutIsAConflict(t *testing.T) {
	onEachMySQL(t, "innodb_lock_wait_timeout=1", func(d database) {
		store := d.setup(3)
		edit := store.Statement(`UPDATE ` + d.names.Table("_state") + ` SET edits = ?`)
		expect.Is(d, store.Write(d.ctx, func(sqlstore.Tx) error {
			return store.Share(d.ctx, time.Minute, func(tx sqlstore.Shared) error { return tx.Exec(edit, 1) })
		}), sqlstore.ErrConflict)
	})
}

func TestSetupGoesOnFromWhereverAnotherWasInterrupted(t *testing.T) {
	onEachMySQL(t, "", func(d database) {
		for from := range 2 {
			for done := 1; ; done++ {
				d.names = expect.Must(sqlstore.NewNames(sqlstore.MySQL, "", fmt.Sprint("jobs", from, done), ""))(d)
				script := d.layout(3).DDL()
				if from > 0 {
					d.setup(from)
					script = d.layout(3).UpgradeDDL(from)
				}
				statements := strings.SplitAfter(script, ";\n")
				if done == len(statements) {
					break
				}
				d.RunScript(d, "SET autocommit = 0;"+strings.Join(statements[:done], "")+"ROLLBACK")
				d.setup(3)
				d.hasVersion3()
			}
		}
	})
}

func TestOnlyReplicasWithTheSameTablesWaitForEachOthersSetup(t *testing.T) {
	for name, create := range map[string]func(testing.TB) databases.DB{"MySQL": databases.MySQL, "MariaDB": databases.MariaDB} {
		t.Run(name, func(t *testing.T) {
			one, other := create(t), create(t)
			d, elsewhere := newDatabase(t, one, one.Connect(t), baseName), newDatabase(t, other, other.Connect(t), baseName)
			d.setup(2)
			d.exec(`CREATE TABLE gate (id integer PRIMARY KEY)`)
			blocker := expect.Must(d.db.BeginTx(d.ctx, nil))(t)
			expect.Must(blocker.ExecContext(d.ctx, `INSERT INTO gate VALUES (1)`))(t)
			slow := d.layout(3)
			slow.Migrations[1].Changes = append(slow.Migrations[1].Changes, sqlstore.SQL(`INSERT INTO gate VALUES (1)`))
			runs := func(statement string) func() bool {
				return func() bool {
					return d.number(`SELECT count(*) FROM information_schema.processlist WHERE info LIKE '`+statement+`%'
						AND db IN (database(), '`+expect.Must(mysql.ParseDSN(other.Source))(t).DBName+`')`) > 0
				}
			}
			first := expect.Go(func() error { _, err := sqlstore.Open(d.ctx, d.db, slow); return err })
			expect.Eventually(t, "the upgrade has the lock", runs("INSERT INTO gate"))
			elsewhere.setup(1)

			elsewhere.names = expect.Must(sqlstore.NewNames(sqlstore.MySQL, expect.Must(mysql.ParseDSN(one.Source))(t).DBName, baseName, ""))(t)
			second := expect.Go(func() error { _, err := sqlstore.Open(d.ctx, elsewhere.db, elsewhere.layout(3)); return err })
			expect.Eventually(t, "a replica that names the database waits", runs("SELECT get_lock"))
			expect.OK(t, errors.Join(blocker.Rollback(), expect.Receive(t, first), expect.Receive(t, second)))
			d.hasVersion3()
		})
	}
}

func TestAnUpgradeThatWaitsForABackupLetsInsertsIn(t *testing.T) {
	onEachMySQL(t, "", func(d database) {
		d.setup(1)
		backup := expect.Must(d.db.BeginTx(d.ctx, nil))(d)
		expect.Must(backup.ExecContext(d.ctx, `SELECT * FROM `+d.names.Table("")))(d)
		opened := expect.Go(func() error { _, err := sqlstore.Open(d.ctx, d.db, d.layout(3)); return err })
		expect.Eventually(d, "the upgrade waits for its lock", func() bool {
			return d.number(`SELECT count(*) FROM information_schema.processlist WHERE db = database() AND info LIKE 'ALTER%'`) > 0
		})
		d.exec(`INSERT INTO ` + d.names.Table("") + ` (lane) VALUES (7)`)
		expect.OK(d, backup.Rollback())
		expect.OK(d, expect.Receive(d, opened))
		d.hasVersion3()
	})
}

func TestTheClientRunsTheDDL(t *testing.T) {
	onEachMySQL(t, "", func(d database) {
		expect.Program(d, "mariadb")
		d.names = expect.Must(sqlstore.NewNames(sqlstore.MySQL, "", "it's `a`; \\g -- \"jobs\"", ""))(d)
		source := expect.Must(mysql.ParseDSN(d.Source))(d)
		host, port, _ := net.SplitHostPort(source.Addr)
		client := exec.CommandContext(d.ctx, "mariadb", "--no-defaults", "--host="+host, "--port="+port, "--user="+source.User, source.DBName)
		client.Env, client.Stderr = append(os.Environ(), "MYSQL_PWD="+source.Passwd), d.Output()
		client.Stdin = strings.NewReader(d.layout(1).DDL() + d.layout(3).UpgradeDDL(1))
		expect.OK(d, client.Run())
		d.hasVersion3()
	})
}

// rowsRead returns how many rows and index entries the one connection reads during f.
func (d database) rowsRead(f func()) int64 {
	count := func() (sum int64) {
		rows := expect.Must(d.db.QueryContext(d.ctx, `SHOW SESSION STATUS LIKE 'Handler_read%'`))(d)
		defer rows.Close()
		for n := int64(0); rows.Next(); sum += n {
			expect.OK(d, rows.Scan(new(string), &n))
		}
		expect.OK(d, rows.Err())
		return sum
	}
	before := count()
	f()
	return count() - before
}

func TestNoStatementScansALargeTable(t *testing.T) {
	onEachMySQL(t, "", func(d database) {
		d.db.SetMaxOpenConns(1)
		q, backlog := d.queue(), make([][2]int64, 20_000)
		for i := range backlog {
			backlog[i] = [2]int64{int64(i + 1), math.MinInt64 + int64(i)}
		}
		for _, table := range []string{"", "_held"} {
			fill := `INSERT INTO ` + d.names.Table(table) + ` (id, lane, created, destination, document) SELECT a, b, 0, ?, ? FROM ` + q.store.Pairs()
			expect.OK(d, q.write(func(tx sqlstore.Tx) error {
				return tx.Exec(q.store.Statement(fill), "cellar", []byte("x"), sqlstore.JSONList(backlog))
			}))
		}
		expect.Equal(d, d.number(`SELECT count(DISTINCT lane) FROM `+d.names.Table("_held")), 20_000)
		expect.OK(d, q.write(func(tx sqlstore.Tx) error { // neighbours that a float can't tell apart
			ids, err := sqlstore.QueryColumn[int64](tx, q.store.WhereIn(`SELECT id FROM `+d.names.Table("_held"), "lane", ""),
				sqlstore.JSONList([]int64{backlog[7][1], backlog[7][1]}))
			expect.Equal(d, ids, []int64{8})
			return err
		}))
		q.add(office[0], "a", "a")

		const first = 20_001
		for i, step := range []func(){
			func() { q.polls(q.NewPoller([]string{"attic"})) },
			func() { q.polls(q.NewPoller(office), "a", "a") },
			func() { q.polls(q.NewPoller([]string{"cellar", office[0]}), "x!", "x!", "x!", "x!", "x!") },
			func() { q.park("jam", first) },
			func() { q.hold(office, first+1) },
			func() { expect.OK(d, q.Retry(d.ctx, []int64{first})) },
			func() { expect.OK(d, q.write(func(tx sqlstore.Tx) error { return q.Delete(tx, "[1,20001]") })) },
		} {
			if read := d.rowsRead(step); read > 1000 {
				d.Errorf("step %d reads %d rows", i, read)
			}
		}
	})
}
