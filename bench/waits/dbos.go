package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"

	"github.com/waybill-go/waybill/bench/internal/effects"
	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
)

var (
	// A small pool costs the least CPU, and a larger one shares slow commits.
	dbosConns = flag.String("dbos-conns", "8,32", "the `sizes` of pool that DBOS runs with; the fastest counts")
	// Send is SendBulk with one message, in a transaction of its own.
	dbosBulk = flag.Int("dbos-bulk", 1000, "how many replies DBOS sends in one call")
)

// A dbosService has a workflow for each order. Its own tables share the site's pool,
// which lets it commit the upsert with the step's record, in one transaction.
type dbosService struct {
	*effects.Site
	app       dbos.Context
	source    *dbos.DataSource
	logLevel  slog.LevelVar
	workflows sync.Map // each order's handle
}

// dbosSides returns a side for each size of pool.
func dbosSides(postgres *rig.Postgres, side func(name string, n int, open func() service) ratio.Side) (sides []ratio.Side) {
	for size := range strings.SplitSeq(*dbosConns, ",") {
		conns := int32(rig.Must(strconv.ParseInt(size, 10, 32)))
		sides = append(sides, side(fmt.Sprintf("DBOS, %d connections", conns), dbosWaits, func() service { return newDBOS(postgres, conns) }))
	}
	return sides
}

func newDBOS(postgres *rig.Postgres, conns int32) *dbosService {
	s := &dbosService{Site: effects.NewSite(postgres, conns)}
	s.logLevel.Set(slog.LevelWarn)
	s.app = rig.Must(dbos.NewContext(ctx, dbos.Config{
		AppName:            "bench",
		ApplicationVersion: "1",
		SystemDBPool:       s.Pool,
		DatabaseSchema:     s.Name,
		Logger:             slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: &s.logLevel})),
	}))
	s.source = rig.Must(dbos.NewDataSource(s.app, s.Pool))
	dbos.RegisterWorkflow(s.app, s.workflow)
	rig.OK(dbos.Launch(s.app))
	return s
}

func (s *dbosService) workflow(app dbos.Context, o order) (bool, error) {
	if _, err := dbos.Recv[string](app, "reply", timeout); err != nil {
		return false, err
	}
	return dbos.RunAsTransaction(app, s.source, func(ctx context.Context, tx dbos.Tx) (bool, error) {
		_, err := tx.Exec(ctx, effects.Upsert, int32(o), 1)
		return true, err
	})
}

// start returns when each workflow has stored its deadline, which is its first step.
func (s *dbosService) start(orders []order) {
	var before int
	rig.OK(s.Pool.QueryRow(ctx, `SELECT count(*) FROM operation_outputs`).Scan(&before))
	inParallel(callers, orders, 1, func(one []order) error {
		handle, err := dbos.RunWorkflow(s.app, s.workflow, one[0], dbos.WithWorkflowID(one[0].key()))
		s.workflows.Store(one[0], handle)
		return err
	})
	untilTrue(s.Pool, `SELECT count(*) = $1 FROM operation_outputs`, before+len(orders))
}

// prepare has no faster way than start.
func (s *dbosService) prepare(orders []order) { s.start(orders) }

// complete returns when each workflow has ended.
func (s *dbosService) complete(orders []order) {
	inParallel(callers, orders, *dbosBulk, func(chunk []order) error {
		messages := make([]dbos.SendMessage, len(chunk))
		for i, o := range chunk {
			messages[i] = dbos.SendMessage{DestinationID: o.key(), Topic: "reply", Message: o.reply()}
		}
		return dbos.SendBulk(s.app, messages)
	})
	for _, o := range orders {
		handle, _ := s.workflows.LoadAndDelete(o)
		rig.Must(handle.(dbos.WorkflowHandle[bool]).GetResult(dbos.WithHandleTimeout(rig.Patience)))
	}
}

func (s *dbosService) close() {
	s.logLevel.Set(slog.LevelError + 1) // it logs the queries that its own shutdown cancels
	rig.OK(dbos.Shutdown(s.app, time.Minute))
	s.Drop()
}
