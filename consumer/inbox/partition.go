package inbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// A partition turns the messages of one assigned partition into transactions, one at a time.
type partition struct {
	*runner
	stream *consumer.Stream
	from   source

	row     position         // as last read or written
	inDoubt bool             // row must be read again
	waiting []broker.Message // read from the stream, and not yet done
	readErr error            // what the stream returned after them

	sizer    sizer
	suspect  suspect
	verdicts map[int64]verdict // by offset, for the waiting messages that are to be parked
	prober   prober
	setbacks int // how often in a row it had to pause

	nextPurge time.Time
}

const (
	// firstAttempts is how often a message is tried before it is parked. There is no pause
	// between those tries, since that would hold up the partition.
	firstAttempts = 2
	// idleCheck is how often an idle partition reads its row, which a restore may have moved back.
	idleCheck = 15 * time.Second
	// stuckAfter is when Health lists a transaction that is still running.
	stuckAfter = 5 * time.Second
)

// readPartition is the handler for Consumer.Streams.
func (r *runner) readPartition(ctx context.Context, stream *consumer.Stream) error {
	p := &partition{
		runner: r, stream: stream, from: newSource(r.group, stream.Partition().Topic), inDoubt: true,
		sizer: newSizer(r.cfg.MaxBatch), verdicts: map[int64]verdict{}, nextPurge: time.Now().Add(r.purgeInterval()),
	}
	r.retrier.watch(p.from, stream)
	for !isClosed(stream.Stopping()) {
		if err := p.step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// step does at most one transaction. An error ends the partition.
func (p *partition) step(ctx context.Context) error {
	if p.inDoubt {
		return p.resume(ctx)
	}
	if len(p.waiting) == 0 {
		p.read(ctx, idleCheck)
	} else if len(p.waiting) < p.sizer.next() {
		p.read(ctx, 0)
	}
	// Offsets without a message move the row too. Otherwise their deletion would look like a gap.
	if len(p.waiting) > 0 || p.stream.Position().Offset != p.row.Offset {
		return p.applyNext(ctx)
	}
	if p.readErr == nil {
		p.purgeIDs(ctx)
		p.inDoubt = true
	}
	return p.readErr
}

func (p *partition) read(ctx context.Context, wait time.Duration) {
	if p.readErr != nil {
		return
	}
	var messages []broker.Message
	if messages, p.readErr = p.stream.Read(ctx, wait); len(p.waiting) == 0 {
		p.waiting = messages
	} else {
		p.waiting = append(p.waiting, messages...)
	}
}

// resume reads the row, and goes on from there if it isn't what this partition last wrote.
// The row decides, and not the group's offset: only the row commits with the handler's work.
func (p *partition) resume(ctx context.Context) error {
	loadCtx, cancel := context.WithTimeout(ctx, p.maxIdle())
	defer cancel()
	row, err := p.positions.load(loadCtx, p.from, p.stream.Partition().ID)
	if errors.Is(err, sql.ErrNoRows) {
		if p.row.row != 0 {
			return fmt.Errorf("the position of %s has been deleted", p.stream.Partition())
		}
		if err := p.stream.CheckNew(); err != nil {
			return err
		}
		row, err = p.positions.create(loadCtx, p.from, p.stream.Partition().ID, p.stream.Position())
	}
	if err != nil {
		p.pause(ctx, "can't read the position", err)
		return nil
	}
	p.inDoubt = false
	if len(p.waiting) == 0 {
		p.flowing()
	}
	if row == p.row {
		return nil
	}
	p.row, p.waiting, p.readErr, p.prober = row, nil, nil, prober{}
	p.sizer.forget()
	clear(p.verdicts)
	if err := p.stream.Seek(ctx, row.Position); err != nil {
		return err
	}
	p.stream.Finish(p.stream.Position().Offset)
	return nil
}

// newBatch returns the job for the waiting messages from from to to-1.
func (p *partition) newBatch(from, to int) *batch {
	b := &batch{Inbox: p.Inbox, from: p.from, messages: p.waiting[from:to], end: p.stream.Position(), verdicts: p.verdicts}
	if to < len(p.waiting) {
		b.end.Offset = p.waiting[to].Offset
	}
	return b
}

// apply runs a job when there is a free slot.
func (p *partition) apply(ctx context.Context, j job) (handled int, err error) {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-p.stream.Stopping():
		return 0, context.Canceled
	}
	if len(p.waiting) > 0 {
		first, listed := p.waiting[0], make(chan struct{})
		timer := time.AfterFunc(stuckAfter, func() { p.stream.SetStuck(&first, nil); close(listed) })
		defer func() {
			if !timer.Stop() {
				<-listed
			}
		}()
	}
	return p.transact(ctx, &p.row.revision, j)
}

func (p *partition) applyNext(ctx context.Context) error {
	b := p.newBatch(0, min(p.sizer.next(), len(p.waiting)))
	handled, err := p.apply(ctx, b)
	f, handlerRan := errors.AsType[*failure](err)
	switch {
	case err == nil:
		p.committed(ctx, b, handled)
	case errors.Is(err, errTxEnded):
		return err
	case isClosed(p.stream.Stopping()): // that may be the cause, so blame nothing
	case handlerRan:
		return p.failed(ctx, b, f)
	default:
		p.inDoubt = true
		p.pause(ctx, "can't store the position", err)
	}
	return nil
}

func (p *partition) committed(ctx context.Context, b *batch, handled int) {
	p.row.Position = b.end
	clear(p.waiting[:b.done])
	p.waiting = p.waiting[b.done:]
	maps.DeleteFunc(p.verdicts, func(offset int64, _ verdict) bool { return offset < b.end.Offset })
	p.sizer.succeeded(b.done)
	p.outage.succeeded(handled)
	p.lastCommit.Store(time.Now().UnixMilli())
	p.flowing()
	p.stream.Finish(b.end.Offset)
	p.stream.Count(handled, 0, len(b.parked))
	for _, row := range b.parked {
		p.reportParked(row)
	}
	if b.due {
		p.retrier.wake()
	}
	p.purgeIDs(ctx)
}

// failed takes a batch apart, until one message is to blame.
func (p *partition) failed(ctx context.Context, b *batch, f *failure) error {
	from, to := b.toHandle[f.from], b.toHandle[f.to-1]+1
	p.sizer.failed(from, to, errors.Is(f, sqlstore.ErrConflict))
	p.stream.Count(0, 1, 0)
	m := &p.waiting[from]
	switch {
	case to-from == 1 && p.suspect.convict(m.Offset, f, firstAttempts):
		if m.Offset >= p.prober.parkBefore && !p.outage.mayPark() {
			return p.waitOutOutage(ctx, from, f)
		}
		p.verdicts[m.Offset] = p.cfg.verdictOn(f, min(p.suspect.attempts, firstAttempts))
		p.sizer.suspects = 0
	case errors.Is(f, sqlstore.ErrDisconnected):
		p.inDoubt = true
		p.pause(ctx, "lost the database", f)
	}
	return nil
}

// pause reports why the partition can't go on, and waits: longer each time, up to 5 s.
func (p *partition) pause(ctx context.Context, why string, err error) {
	if ctx.Err() != nil {
		return
	}
	if !errors.Is(err, errStale) { // that is usual after a rebalance
		first := broker.Message{Topic: p.from.topic, Partition: p.stream.Partition().ID, Offset: p.row.Offset}
		if len(p.waiting) > 0 {
			first = p.waiting[0]
		}
		err = p.wrapError(why, err)
		p.stream.SetStuck(&first, err)
		p.cfg.Logger.Warn("the partition waits", "partition", p.stream.Partition(), "error", err)
	}
	p.setbacks++
	sleep(p.stream.Stopping(), setbackPause(p.setbacks))
}

func (p *partition) flowing() {
	p.setbacks = 0
	p.stream.SetStuck(nil, nil)
}

func (r *runner) purgeInterval() time.Duration { return min(time.Minute, r.cfg.KeepIDs) }

// purgeIDs deletes some of the partition's old ids, if that is due.
func (p *partition) purgeIDs(ctx context.Context) {
	now := time.Now()
	if now.Before(p.nextPurge) {
		return
	}
	reached := now
	if len(p.waiting) > 0 && p.waiting[0].Time.Before(now) {
		reached = p.waiting[0].Time // a backlog may have repeats of what was handled long ago
	}
	ctx, cancel := context.WithTimeout(ctx, stuckAfter)
	defer cancel()
	more, err := p.ids.deleteSome(ctx, p.row.row, reached.Add(-p.cfg.KeepIDs))
	if err != nil && !isClosed(p.stream.Stopping()) {
		p.cfg.Logger.Warn("can't purge old ids", "error", p.wrapError("purge", err))
	}
	if !more {
		p.nextPurge = now.Add(p.purgeInterval())
	}
}
