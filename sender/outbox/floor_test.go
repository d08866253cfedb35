package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/pgserver"
)

func TestAFloorNeverPassesARow(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		var (
			f       = floor{epoch: "epoch"}
			last    int64
			visible []*row
			open    = map[string][]*row{}
			names   = []string{"x0", "y0", "z0"}
		)
		mayReadSequence, writer := rapid.Bool().Draw(r, "may read the sequence"), rapid.IntRange(0, len(names)-1)
		observe := func(*rapid.T) {
			f.observe("epoch", sql.NullInt64{Int64: last, Valid: mayReadSequence}, slices.DeleteFunc(slices.Clone(names), func(w string) bool { return open[w] == nil }))
		}
		commit := func(i int) {
			visible = append(visible, open[names[i]]...)
			slices.SortFunc(visible, func(a, b *row) int { return cmp.Compare(a.id, b.id) })
			names[i] += "+"
		}
		r.Repeat(map[string]func(*rapid.T){
			"insert": func(r *rapid.T) {
				name := names[writer.Draw(r, "writer")]
				last++
				open[name] = append(open[name], &row{id: last})
			},
			"commit":  func(r *rapid.T) { commit(writer.Draw(r, "writer")) },
			"observe": observe,
			"poll": func(r *rapid.T) {
				f.polled(visible)
				visible = visible[rapid.IntRange(0, len(visible)).Draw(r, "sent"):]
			},
			"": func(r *rapid.T) {
				if len(visible) > 0 && visible[0].id <= f.id {
					r.Fatalf("row %d is under the floor %d", visible[0].id, f.id)
				}
			},
		})
		for i := range names {
			commit(i)
		}
		f.polled(visible)
		observe(r)
		if f.polled(nil); f.id != last {
			r.Fatalf("the floor stays at %d of %d", f.id, last)
		}
	})
}

// idleTurn returns a turn on PostgreSQL that does only what a test calls.
func idleTurn(t *testing.T) (*turn, func(statement string)) {
	ctx, db := expect.Context(t), expect.Must(sql.Open("pgx", pgserver.Schema(t)))(t)
	t.Cleanup(func() { db.Close() })
	r := &relay{Outbox: expect.Must(Setup(ctx, db, Config{}))(t), names: []string{"ours"}, RelayConfig: RelayConfig{Takeover: time.Hour}}
	return expect.Must(r.take(ctx, -1))(t), func(statement string) { expect.Must(db.ExecContext(ctx, statement))(t) }
}

func insert(destination string, rows int) string {
	return fmt.Sprintf(`INSERT INTO waybill_outbox (lane, created, topic, message, destination)
		SELECT n, 0, 'orders', repeat('x', 200)::bytea, '%s' FROM generate_series(1, %d) AS n`, destination, rows)
}

// poll is one round of a relay whose floor is due.
func (t *turn) poll(tt *testing.T) int {
	t.floor.checked = time.Time{}
	expect.OK(tt, t.raiseFloor(tt.Context()))
	return len(expect.Must(t.pending(tt.Context()))(tt))
}

// pagesPerPoll returns how many pages the database reads for the next poll.
func (t *turn) pagesPerPoll(tt *testing.T) (pages int) {
	expect.OK(tt, t.read(context.WithoutCancel(tt.Context()), func(tx session) error {
		var plan string
		if err := tx.get("EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) "+t.sql.pending, list(t.names), t.floor.epoch, t.floor.id).Scan(&plan); err != nil {
			return err
		}
		return tx.get(`SELECT (p ->> 'Shared Hit Blocks')::int + (p ->> 'Shared Read Blocks')::int
			FROM (SELECT $1::text::json -> 0 -> 'Plan') AS plan (p)`, plan).Scan(&pages)
	}))
	return pages
}

func TestAnIdlePollStaysCheapUnderAnOldSnapshotAndBesideABacklog(t *testing.T) {
	turn, exec := idleTurn(t)
	exec(insert("ours", 50_000))
	exec(`ANALYZE waybill_outbox`)
	backup := expect.Must(turn.db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}))(t)
	expect.Must(backup.ExecContext(t.Context(), `SELECT 1`))(t)
	exec(`DELETE FROM waybill_outbox`)
	exec(insert("partner", 20_000))

	before := turn.pagesPerPoll(t)
	expect.Equal(t, turn.poll(t), 0)
	after := turn.pagesPerPoll(t)
	t.Logf("an empty poll reads %d pages with no floor, and %d with one", before, after)
	expect.Equal(t, []bool{before > 1000, after < 20}, []bool{true, true})
	expect.OK(t, backup.Rollback())
}

func TestRowsThatAppearAmongOldIDsAreFound(t *testing.T) {
	turn, exec := idleTurn(t)
	raise := func() {
		exec(insert("ours", 10))
		exec(`DELETE FROM waybill_outbox`)
		expect.Equal(t, turn.poll(t)+turn.poll(t), 0)
	}

	raise()
	slow := expect.Must(turn.db.BeginTx(t.Context(), nil))(t)
	expect.Must(slow.ExecContext(t.Context(), insert("ours", 1)))(t)
	raise()
	expect.Equal(t, turn.floor.id, 10)
	expect.OK(t, slow.Commit())
	expect.Equal(t, turn.poll(t), 1)

	raise()
	exec(`INSERT INTO waybill_outbox_held VALUES (3, 3, 0, 'orders', 'refused', '', 'ours')`)
	expect.OK(t, turn.RetryAll(t.Context()))
	expect.Equal(t, len(expect.Must(turn.pending(t.Context()))(t)), 1)

	raise()
	exec(`TRUNCATE waybill_outbox RESTART IDENTITY`)
	exec(insert("ours", 1))
	expect.Equal(t, turn.poll(t), 1)
}
