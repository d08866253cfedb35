package outbox_test

import (
	"testing"

	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/expect"
)

// catalogQueries describe all tables, columns and indexes in one text, by driver.
var catalogQueries = map[string]string{
	"pgx": `SELECT string_agg(line, E'\n' ORDER BY line) FROM (
		SELECT concat_ws(' ', table_name, rank() OVER (PARTITION BY table_name ORDER BY ordinal_position), column_name,
			data_type, collation_name, is_nullable, column_default, identity_generation)
		FROM information_schema.columns WHERE table_schema = current_schema()
		UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = current_schema()
		UNION ALL SELECT concat_ws(' ', relname, reloptions) FROM pg_class WHERE relnamespace = current_schema()::regnamespace
	) AS catalog (line)`,
	"mysql": `SELECT group_concat(line ORDER BY line SEPARATOR '\n') FROM (
		SELECT concat_ws(' ', table_name, ordinal_position, column_name, column_type, is_nullable, column_default, extra, generation_expression) AS line
		FROM information_schema.columns WHERE table_schema = database()
		UNION ALL SELECT concat_ws(' ', table_name, index_name, seq_in_index, column_name) FROM information_schema.statistics WHERE table_schema = database()
	) AS described`,
	"sqlite": `SELECT group_concat(line, char(10) ORDER BY line) FROM (
		SELECT concat_ws(' ', m.name, m.sql LIKE '%AUTOINCREMENT%', c.cid, c.name, c.type, c."notnull", c.dflt_value, c.pk) AS line
		FROM sqlite_master AS m, pragma_table_info(m.name) AS c
		UNION ALL SELECT sql FROM sqlite_master WHERE type = 'index')`,
}

func TestNewAndUpgradedTablesAreThoseOfVersionTwo(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		if d.Dialect == outbox.MySQL {
			d = d.With("group_concat_max_len=100000")
		}
		f := &fixture{T: t, database: d, ctx: expect.Context(t), db: d.Connect(t)}
		catalog := func() (text string) {
			expect.OK(t, f.db.QueryRowContext(f.ctx, catalogQueries[d.Driver]).Scan(&text))
			return text
		}
		expect.Must(outbox.Setup(f.ctx, f.db, outbox.Config{Dialect: d.Dialect}))(t)
		created := catalog()
		f.replaceTables("v2")
		f.reopen()
		expect.Equal(t, created, catalog())
		if d.Dialect != outbox.MySQL {
			f.downgrade()
			f.reopen()
			expect.Equal(t, catalog(), created)
		}
	})
}
