package client

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/test/chaos/history"
)

const (
	waitsPerRound = 10
	// startsAtOnce leaves room for the transactions that are slow on purpose.
	startsAtOnce = 6
	// Unlike a sequence, a row never goes back in a crash, so no order is started twice.
	nextWaitsRound = "UPDATE backlog SET round = round + 1 WHERE NOT too_long RETURNING round"
)

// A starter starts waits, changes some, and plays the other side that answers them. What it
// has yet to do dies with it, and those waits are then answered never.
type starter struct {
	*client
	*kinds
	confirmations, cancellations Sender
	replies                      atomic.Int64
	pending                      sync.WaitGroup
}

func (c *client) startWaits(ctx context.Context) (err error) {
	runtime.GOMAXPROCS(1)                  // as in a producer
	c.db.SetMaxOpenConns(2 * startsAtOnce) // changes pile up in an outage
	s := &starter{client: c}
	if s.kinds, err = c.openKinds(ctx); err != nil {
		return err
	}
	if s.confirmations, err = NewSender(c.broker, c.Orders, c.Recorder); err != nil {
		return err
	}
	defer closeAndLog(s.confirmations)
	if s.cancellations, err = NewSender(c.broker, c.Copies, c.Recorder); err != nil {
		return err
	}
	defer closeAndLog(s.cancellations)
	defer s.pending.Wait()
	return c.playRounds(ctx, startsAtOnce, nextWaitsRound, waitsPerRound, s.playRound)
}

// playRound starts some waits in one transaction. Their scripts run also if that is rolled back.
func (s *starter) playRound(ctx context.Context, round int64) error {
	entries := make([]history.Entry, waitsPerRound)
	for i := range entries {
		entries[i].ID = history.WaitID(round*waitsPerRound+int64(i), 1)
	}
	over := make(chan struct{})
	defer close(over)
	outcome, err := s.inTransaction(ctx, round%16 == 0, func(tx *sql.Tx) error {
		var notes []history.Note
		var early sync.WaitGroup
		for _, e := range entries {
			deadline := inMilliseconds(life(round))
			n, err := s.start(ctx, tx, e.ID, deadline)
			if err != nil {
				return err
			}
			notes = append(notes, n)
			early.Add(1)
			s.pending.Go(func() { s.playOrder(ctx, e.ID, deadline, early.Done, over) })
		}
		if err := writeNotes(ctx, tx, notes...); err != nil {
			return err
		}
		early.Wait()
		if err := wait.Sleep(ctx, commitDelay(round)); err != nil {
			return err
		}
		s.Record(history.Event{Kind: history.Committing, Messages: entries})
		return nil
	})
	s.Record(history.Event{Kind: outcome, Messages: entries, Atomic: true})
	return err
}

// life is sometimes long. While replicas have yet to look back for a wait, that alone holds its
// deadline, so young waits would hide a timer that runs ahead of the partitions.
func life(round int64) time.Duration {
	if round%3 == 2 {
		return LongLife
	}
	return WaitLife
}

// commitDelay sometimes lets the replicas read the early replies first, and sometimes outlasts the deadline.
func commitDelay(round int64) time.Duration {
	switch {
	case round%37 == 1:
		return WaitLife + rand.N(WaitLife/2)
	case round%5 == 1:
		return rand.N(5 * tick)
	}
	return 0
}

// inMilliseconds returns a time from now that the checker's resolution loses nothing of.
func inMilliseconds(d time.Duration) time.Time { return time.UnixMilli(time.Now().Add(d).UnixMilli()) }

// change cancels a wait or gives it a deadline, at a time when it may have ended already.
func (s *starter) change(ctx context.Context, id history.ID, change history.Change, deadline time.Time) {
	if wait.Sleep(ctx, rand.N(WaitLife+WaitLife/5)) != nil {
		return
	}
	_, err := s.inTransaction(ctx, false, func(tx *sql.Tx) (err error) {
		if change == history.Cancelled {
			err = s.of(id).Cancel(ctx, tx, id.Key())
		} else {
			err = s.of(id).SetDeadline(ctx, tx, id.Key(), deadline)
		}
		if err != nil {
			return err
		}
		return writeNotes(ctx, tx, newNote(id, change, deadline))
	})
	if err == nil && change == history.Moved {
		s.Record(history.Event{Kind: history.DeadlineSet, Wait: id})
	} else if err != nil && !errors.Is(err, durable.ErrNotOpen) {
		log.Print(err)
	}
}
