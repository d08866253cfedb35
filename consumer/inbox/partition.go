package inbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/inboxext"
)

// A partition turns the messages of one assigned partition into transactions, one at a time.
type partition struct {
	*runner
	stream inboxext.Stream
	from   source

	row     position         // as last read or written
	inDoubt bool             // row must be read again
	waiting []broker.Message // read from the stream, and not yet done
	readErr error            // what the stream returned after them

	sizer     sizer
	suspect   suspect
	verdicts  map[int64]verdict // by offset, for the waiting messages that are to be parked
	lookAhead lookAhead
	setbacks  int // how often in a row it had to pause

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
func (r *runner) readPartition(ctx context.Context, stream inboxext.Stream) error {
	p := &partition{
		runner: r, stream: stream, from: newSource(r.group, stream.Partition().Topic), inDoubt: true,
		sizer: newSizer(&r.cfg), verdicts: map[int64]verdict{}, nextPurge: time.Now().Add(r.purgeInterval()),
	}
	p.from.extension = r.extension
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
	p.row, p.waiting, p.readErr, p.lookAhead = row, nil, nil, lookAhead{}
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
func (p *partition) apply(ctx context.Context, j job, c *calls) error {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-p.stream.Stopping():
		return context.Canceled
	}
	began, listed := time.Now(), make(chan struct{})
	timer := time.AfterFunc(stuckAfter, func() {
		p.stream.SetStuck(cmp.Or(c.current.Load(), p.first()), began, nil)
		close(listed)
	})
	defer func() {
		if !timer.Stop() {
			<-listed
		}
	}()
	return p.transact(ctx, &p.row.revision, j, c)
}

func (p *partition) applyNext(ctx context.Context) error {
	size := min(p.sizer.next(), len(p.waiting))
	if size > 0 && p.outage.holdsTooMany() {
		if size = min(size, p.mayHold(ctx)); size == 0 {
			return nil
		}
	}
	b, c := p.newBatch(0, size), new(calls)
	err := p.apply(ctx, b, c)
	f, suspected := errors.AsType[*failure](err)
	switch {
	case err == nil:
		p.committed(ctx, b, c)
	case errors.Is(err, errTxEnded):
		return err
	case isClosed(p.stream.Stopping()): // that may be the cause, so blame nothing
	case suspected:
		return p.failed(ctx, b, f)
	default:
		p.inDoubt = true
		p.pause(ctx, "can't write to the inbox's tables", err)
	}
	return nil
}

func (p *partition) committed(ctx context.Context, b *batch, c *calls) {
	p.outage.note(b, c.matched)
	if at := p.lookAhead.failed; p.row.Offset <= at && at < b.end.Offset && p.verdicts[at] == (verdict{}) {
		p.lookAhead.parkBefore = 0 // it has succeeded after all, so the probes passed because an outage had ended
	}
	p.row.Position = b.end
	clear(p.waiting[:b.done])
	p.waiting = p.waiting[b.done:]
	maps.DeleteFunc(p.verdicts, func(offset int64, _ verdict) bool { return offset < b.end.Offset })
	p.sizer.succeeded(b.done, c.took)
	p.lastCommit.Store(time.Now().UnixMilli())
	p.flowing()
	p.stream.Finish(b.end.Offset)
	p.stream.Count(c.matched, 0, len(b.parked))
	for _, row := range b.parked {
		p.reportParked(row)
	}
	if b.due {
		p.retrier.wake()
	}
	p.purgeIDs(ctx)
}

// first returns the message that the others wait for, or a stand-in for it.
func (p *partition) first() *broker.Message {
	if len(p.waiting) > 0 {
		return &p.waiting[0]
	}
	return &broker.Message{Topic: p.from.topic, Partition: p.stream.Partition().ID, Offset: p.row.Offset}
}

// pause reports why the partition can't go on, and waits: longer each time, up to 5 s.
func (p *partition) pause(ctx context.Context, why string, err error) {
	if ctx.Err() != nil {
		return
	}
	if !errors.Is(err, errStale) { // that is usual after a rebalance
		err = p.wrapError(why, err)
		p.stream.SetStuck(p.first(), time.Now(), err)
		p.cfg.Logger.Warn("the partition waits", "partition", p.stream.Partition(), "error", err)
	}
	p.setbacks++
	sleep(p.stream.Stopping(), setbackPause(p.setbacks))
}

func (p *partition) flowing() {
	p.setbacks = 0
	p.stream.SetStuck(nil, time.Time{}, nil)
}
