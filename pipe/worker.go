package pipe

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/pipeext"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/sender"
)

// A worker runs one partition, for as long as it is assigned. It works in rounds: it
// transforms some messages, and stores what has come of them before it takes the next.
type worker struct {
	*Pipe
	stream   *consumer.Stream
	host     pipeext.Host
	senders  senders // unless the pipe is exactly-once
	maxBytes int     // of an output, or 0 if that is unknown

	ledger   ledger           // what is stored
	progress pipeext.Progress // the same, as the group has it or soon will

	fresh       []broker.Message // read and matched, and not yet in a round or held
	unmatchable map[int64]error  // by offset, why the matcher failed on a fresh or held message
	unmatched   []int64          // the offsets of the skipped messages that the ledger has yet to pass
	readErr     error            // it ends the worker after the held messages, which were read before it
	held        heldKeys
	inputBytes  int // what one message of the transform's last call has added to its round
}

func (p *Pipe) work(ctx context.Context, stream *consumer.Stream, host pipeext.Host) error {
	w := &worker{Pipe: p, stream: stream, host: host, unmatchable: map[int64]error{}, maxBytes: p.to.Caps().MaxMessageBytes}
	w.senders = senders{byRoute: map[route]*sender.Sender{}, stored: map[*broker.Message]bool{}}
	w.held = heldKeys{keys: map[keyID]*heldKey{}, maxKeys: maxHeldKeys, bytes: &p.heldBytes, maxBytes: int64(p.cfg.Consumer.MaxBufferedBytes / 4)}
	if p.ExactlyOnce() && !p.from.Caps().TxNotes {
		w.held.maxKeys = 1 // nothing could record that later messages are finished
	}
	defer w.held.clear()
	defer w.senders.close()
	if err := w.resume(ctx); err != nil {
		return fmt.Errorf("%s: %w", stream.Partition(), err)
	}
	p.workers.Store(stream.Partition(), w)

	for !w.stopping() {
		patience, err := w.runRetries(ctx)
		if err != nil {
			return err
		}
		if len(w.fresh) == 0 && w.readErr == nil {
			w.readErr, patience = w.read(ctx, patience), 0
		}
		if w.readErr != nil && len(w.held.keys) == 0 {
			break
		}
		if w.readErr != nil || len(w.fresh) > 0 && !w.hasFresh() {
			w.sleep(patience)
		} else if err := w.run(ctx, nil); err != nil {
			return err
		}
	}
	return w.readErr
}

// runRetries runs a round for each key that is due, and returns the time until the next. It takes
// about as long as one round at most, so that slow failures leave the other keys their turn.
func (w *worker) runRetries(ctx context.Context) (patience time.Duration, _ error) {
	for began := time.Now(); ; {
		k := w.held.soonest()
		switch {
		case k == nil:
			return time.Minute, nil
		case k.due.After(began) || time.Since(began) >= roundTime || w.stopping():
			return time.Until(k.due), nil
		}
		if err := w.run(ctx, k); err != nil {
			return 0, err
		}
	}
}

// resume finds out which of the messages after the stream's start are finished already.
func (w *worker) resume(ctx context.Context) (err error) {
	partition, start := w.stream.Partition(), w.stream.Position()
	progress, stored := w.host.Start()
	w.progress, w.ledger = progress, ledger{next: start}

	var earlier ledger
	switch previous, had := w.workers.Load(partition); {
	case had && !stored: // the lease was renewed here, perhaps during the previous worker's last transaction
		earlier = previous.(*worker).ledger
	case progress.Ahead != "":
		if earlier, err = parseNote(progress.Ahead); err != nil || start.Offset < earlier.offset() { // or the group was rewound
			return err
		}
	}
	if earlier.next.Offset <= start.Offset {
		return nil
	}
	return w.throughOutages(ctx, nil, func() error {
		located, err := checkpoint.Locate(ctx, w.from, broker.Positions{partition: earlier.next})
		if end := located[partition]; err == nil && end.Offset > start.Offset {
			w.ledger = earlier.cutAt(end)
		}
		return err
	})
}

// read fills w.fresh with the next messages that match and aren't finished.
func (w *worker) read(ctx context.Context, patience time.Duration) error {
	messages, err := w.stream.Read(ctx, patience)
	if len(messages) == 0 {
		return err
	}
	if messages[0].Offset < w.ledger.next.Offset {
		messages = slices.DeleteFunc(messages, func(m broker.Message) bool { return w.ledger.isFinished(&m) })
	}
	w.fresh = messages
	if w.cfg.Matcher == nil {
		return nil
	}
	hits, err := w.cfg.Matcher.Match(ctx, matchers.Request{Messages: messages, Args: w.matcherArgs})
	if err != nil {
		return fmt.Errorf("matcher: %w", err) // w.fresh keeps any commit from passing them
	}
	w.fresh = messages[:0]
	for i := range messages {
		m := &messages[i]
		if len(hits) == 0 || hits[0].Index != i {
			w.unmatched = append(w.unmatched, m.Offset)
			continue
		}
		if hits[0].Err != nil {
			w.unmatchable[m.Offset] = fmt.Errorf("matcher: %w", hits[0].Err)
		}
		w.fresh, hits = append(w.fresh, *m), hits[1:]
	}
	return nil
}

// run fills a round with a held key's messages, or with nil with fresh ones, and stores it.
func (w *worker) run(ctx context.Context, k *heldKey) error {
	r := newRound(k)
	defer func() {
		w.roundBytes.Add(-int64(r.bytes))
		clear(w.senders.stored)
		r.free()
	}()
	w.filling.Add(1)
	failure := w.fill(ctx, r)
	w.filling.Add(-1)
	w.host.Release(w.cursor().Offset) // so that the next round is fetched while this one is stored
	w.host.SetFailing(w.held.describe())
	if err := w.store(ctx, r, 0, len(r.inputs)); err != nil {
		return err
	}
	return failure
}

// cursor returns the position of the first message that is neither in a round nor held.
func (w *worker) cursor() broker.Position {
	at := w.stream.Position()
	if len(w.fresh) > 0 {
		at.Offset = w.fresh[0].Offset
	} else {
		w.fresh = nil // or an idle partition would keep its last fetch in memory
	}
	return at
}

func (w *worker) stopping() bool {
	select {
	case <-w.stream.Stopping():
		return true
	default:
		return false
	}
}

func (w *worker) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-w.stream.Stopping():
	}
}
