package outbox_test

import (
	"testing"

	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/mysqlserver"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestMySQLMustFlushItsCommitsAndThenACrashDoublesNothing(t *testing.T) {
	for _, product := range []mysqlserver.Product{mysqlserver.MySQL, mysqlserver.MariaDB} {
		t.Run(product.Name, func(t *testing.T) {
			expect.Env(t, product.Env) // the test needs a server of its own, in those runs that have others
			server, err := product.Start(expect.Context(t))
			expect.Met(t, err)
			t.Cleanup(server.Close)
			d := database{Dialect: outbox.MySQL, Driver: "mysql", Source: server.Source()}
			d.RunScript(t, `CREATE DATABASE shop`)
			d.Source += "shop"
			f := newFixture(t, d)
			f.use(testbed.Open(t, testbed.KafkaURL(t)))
			f.send(keyed("a0", "a1")...)

			settings := []string{"innodb_flush_log_at_trx_commit"}
			if product == mysqlserver.MySQL { // it has a binary log by default
				settings = append(settings, "sync_binlog")
			}
			for _, setting := range settings {
				f.exec(`SET GLOBAL ` + setting + ` = 0`)
				err := f.box.Relay(f.ctx, f.broker, f.cfg)
				expect.Is(t, err, outbox.ErrNotDurable)
				expect.Says(t, err, setting+" is 0")
				f.exec(`SET GLOBAL ` + setting + ` = 1`)
			}
			f.crashAfterTheBrokersCommit(server)
			f.holds("a0", "a1")
		})
	}
}

func TestMySQLHasNoUpgradeFromVersionOne(t *testing.T) {
	_, err := outbox.UpgradeDDL(outbox.Config{Dialect: outbox.MySQL})
	expect.Says(t, err, "use DDL")
}
