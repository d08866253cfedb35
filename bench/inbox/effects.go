package main

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"

	"github.com/waybill-go/waybill/bench/internal/effects"
	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/consumer/inbox/pgxinbox"
)

// inboxConns covers the inbox's default Concurrency, and its work in the background.
const inboxConns = 10

// Each kind of side has the laps that take it a second or more.
const usualLaps, messageLaps, batchLaps = 2, 6, 24

func compareEffects(b broker.Broker, postgres *rig.Postgres) {
	type kind struct {
		laps int
		ids  bool
	}
	loads := map[kind]*load{}
	side := func(name string, k kind, conns int32, serve service) ratio.Side {
		return ratio.Side{Name: name, Run: func() (float64, error) {
			if loads[k] == nil {
				loads[k] = newLoad(b, shape{size: 2048, ids: k.ids}, k.laps)
			}
			s := newSite(postgres, conns)
			defer s.Drop()
			return s.catchUp(loads[k], serve)
		}}
	}
	usual := side("a transaction and an id each", kind{laps: usualLaps}, usualWorkers, usualInbox(applyInSteps))
	oneTrip := side("the same in one round trip", kind{laps: usualLaps}, usualWorkers, usualInbox(applyInOneTrip))
	row := func(work string, target float64, k kind, serve service) ratio.Row {
		return ratio.Row{Work: "Inbox, " + work, Target: ratio.Target{Speed: target}, Ours: side(work, k, inboxConns, serve), Peers: []ratio.Side{usual}}
	}
	pipelined := row("batch handler, pipelined", 10, kind{laps: batchLaps}, perBatch(upsertPipelined))
	ratio.CompareAll(
		row("message handler, database/sql", 4, kind{laps: messageLaps}, perMessage(inbox.Config{}, upsertSQL)),
		row("message handler, pgx", 4, kind{laps: messageLaps}, perMessage(inbox.Config{}, upsertPgx)),
		pipelined,
		row("batch handler, one statement", 10, kind{laps: batchLaps}, perBatch(upsertTogether)),
		row("outbox ids, message handler, pgx", 0, kind{laps: messageLaps, ids: true}, perMessage(inbox.Config{}, upsertPgx)),
		row("outbox ids, batch handler, one statement", 0, kind{laps: batchLaps, ids: true}, perBatch(upsertTogether)),
		ratio.Row{Work: "Inbox, pipelined on both sides", Ours: pipelined.Ours, Peers: []ratio.Side{oneTrip}},
	)
	for _, l := range loads {
		l.remove()
	}
}

func perMessage(cfg inbox.Config, handle inbox.Handler) service {
	return func(ctx context.Context, s *site, l *load, w *stopwatch) error {
		return s.inbox(cfg).Run(ctx, l.consumer(s.Name), func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
			w.handling(d.Value)
			return handle(ctx, tx, d)
		})
	}
}

func perBatch(handle inbox.BatchHandler) service {
	return func(ctx context.Context, s *site, l *load, w *stopwatch) error {
		return s.inbox(inbox.Config{}).RunBatch(ctx, l.consumer(s.Name), func(ctx context.Context, tx *sql.Tx, batch []consumer.Delivery) error {
			for i := range batch {
				w.handling(batch[i].Value)
			}
			return handle(ctx, tx, batch)
		})
	}
}

func (s *site) inbox(cfg inbox.Config) *inbox.Inbox {
	cfg.Logger = quiet
	return rig.Must(inbox.Setup(ctx, s.DB, cfg))
}

func upsertSQL(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
	key, seq := decode(d.Value)
	_, err := tx.ExecContext(ctx, effects.Upsert, key, seq)
	return err
}

var upsertPgx = pgxinbox.Handler(func(ctx context.Context, tx pgx.Tx, d consumer.Delivery) error {
	key, seq := decode(d.Value)
	_, err := tx.Exec(ctx, effects.Upsert, key, seq)
	return err
})

var upsertPipelined = pgxinbox.BatchHandler(func(ctx context.Context, tx pgx.Tx, batch []consumer.Delivery) error {
	var statements pgx.Batch
	for i := range batch {
		key, seq := decode(batch[i].Value)
		statements.Queue(effects.Upsert, key, seq)
	}
	return tx.SendBatch(ctx, &statements).Close()
})

// upsertTogether begins another statement where a key comes again, since one can't update a row twice.
var upsertTogether = pgxinbox.BatchHandler(func(ctx context.Context, tx pgx.Tx, batch []consumer.Delivery) error {
	var (
		statements pgx.Batch
		keys, seqs []int32
		taken      = make(map[int32]bool, len(batch))
	)
	for i := range batch {
		key, seq := decode(batch[i].Value)
		if taken[key] {
			statements.Queue(effects.UpsertMany, keys, seqs)
			keys, seqs = nil, nil
			clear(taken)
		}
		keys, seqs, taken[key] = append(keys, key), append(seqs, seq), true
	}
	statements.Queue(effects.UpsertMany, keys, seqs)
	return tx.SendBatch(ctx, &statements).Close()
})
