package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/sender"
)

// RedriveConfig is the settings of Redrive. Only Topic is required.
type RedriveConfig struct {
	// Topic is the dead-letter topic.
	Topic string
	// Group remembers which letters have been sent back. Default "waybill-redrive".
	Group string
	// AcceptGap goes on if letters have left the topic unread, as in Config.
	AcceptGap bool

	// Select, if set, is asked about each letter that is waiting. Those that it
	// rejects are left for a later run.
	Select func(Letter) bool
	// Edits, if not nil, selects only the letters at these places, and replaces their values and
	// headers. An edit must have its letter's key, and if it names a topic, its original's place.
	Edits map[string]broker.Message
	// OutOfOrder sends a letter although an earlier one of its key isn't selected.
	// By default it is left, with ErrOutOfOrder.
	OutOfOrder bool
	// AllGroups sends the letters unmarked, so that every group of their topic gets them.
	AllGroups bool
	// Discard gives the selected letters up: neither this run nor a later one sends them.
	Discard bool
	// DryRun, if set, gets each selected letter, and nothing is sent or stored. Its error ends the run.
	DryRun func(Letter) error

	// Sent, if set, is called for each letter that is stored again.
	Sent func(DeadLetter, sender.Receipt)
	// Skipped is called for each selected letter that is left for a later run, and with
	// ErrNoLetter for each foreign or damaged message. By default they are logged.
	Skipped func(error)
}

// A Letter is a DeadLetter with its place in the dead-letter topic.
type Letter struct {
	DeadLetter
	// Place is "topic/partition@offset".
	Place string
	// SetAside is when it was stored there.
	SetAside time.Time

	offset int64
}

// ErrOutOfOrder means that a letter wasn't sent back, since it would overtake another.
var ErrOutOfOrder = errors.New("an earlier letter of its key is still waiting")

// Redrive sends dead letters back to the topic and partition that they came from, at least
// once each, in order per key, and marked for the group that failed on them. It stops at the
// end of the topic as it first finds it, so a letter that fails again waits for the next run.
//
// It returns how many it has sent, or discarded. A selected letter that can't be sent holds up
// only the later ones of its key. They are left for a later run, and the error wraps the first cause.
//
// It records its progress in the dead-letter topic. If it can't write there, a run with Select
// or Edits fails before it sends anything, and any other sends each partition up to its first such letter.
func Redrive(ctx context.Context, b broker.Broker, cfg RedriveConfig) (sent int, err error) {
	cfg.Group = cmp.Or(cfg.Group, "waybill-redrive")
	if cfg.Skipped == nil {
		cfg.Skipped = func(err error) { slog.Warn("not redriven", "error", err) }
	}
	r := redrive{
		broker: b, cfg: cfg, unusedEdits: maps.Clone(cfg.Edits),
		progress: map[*partitionState]*redriveProgress{}, targets: map[orderKey]*redriveTarget{},
	}
	if err := r.run(ctx); err != nil {
		return r.sent, fmt.Errorf("redrive %q: %w", cfg.Topic, err)
	}
	return r.sent, nil
}

// The progress is saved after this many letters, or bytes of them. That bounds what a killed run repeats.
const (
	maxUnsavedLetters = 100
	maxUnsavedBytes   = 512 << 10
)

// A redrive is the state of one call of Redrive.
type redrive struct {
	broker      broker.Broker
	cfg         RedriveConfig
	bounds      partitionBounds                      // of the dead-letter topic, at the start
	progress    map[*partitionState]*redriveProgress // by lease, since another run may have the partition in between
	targets     map[orderKey]*redriveTarget          // by topic and group alone
	unusedEdits map[string]broker.Message

	sent, failed int
	firstFailure error
}

func (r *redrive) run(ctx context.Context) (err error) {
	if r.bounds, err = discovery.Require(ctx, r.broker, r.cfg.Topic); err != nil {
		return err
	}
	cfg := Config{Topics: []string{r.cfg.Topic}, Group: r.cfg.Group, Commit: Manual, AcceptGap: r.cfg.AcceptGap}
	if r.cfg.DryRun != nil {
		cfg.Group, cfg.From = "", groupOffsets(r.cfg.Group)
	}
	err = readToEnd(ctx, r.broker, cfg, func(batch *Batch) (bool, error) {
		byPartition := map[int32][]broker.Message{}
		for _, m := range batch.Messages {
			if m.Offset < r.bounds[broker.Partition{Topic: m.Topic, ID: m.Partition}].End {
				byPartition[m.Partition] = append(byPartition[m.Partition], m)
			}
		}
		for _, id := range slices.Sorted(maps.Keys(byPartition)) {
			if err := r.handle(ctx, batch, byPartition[id]); err != nil {
				return false, err
			}
		}
		// Read past the records just written. They would count as lag, and once deleted as a gap.
		return len(byPartition) > 0 || batch.Stop != CaughtUp, nil
	})
	switch {
	case err != nil:
		return err
	case len(r.unusedEdits) > 0:
		return fmt.Errorf("%d edits have no selected letter that is waiting, such as %q", len(r.unusedEdits), slices.Min(slices.Collect(maps.Keys(r.unusedEdits))))
	case r.failed > 0 && r.cfg.DryRun == nil:
		return fmt.Errorf("%d left for a later run; the first is %w", r.failed, r.firstFailure)
	}
	return nil
}

// handle sends the selected letters among consecutive messages of one partition, and saves the progress.
func (r *redrive) handle(ctx context.Context, batch *Batch, messages []broker.Message) error {
	p, err := r.progressAt(ctx, batch, messages[0])
	if err != nil {
		return err
	}
	var queue []*Letter
	queuedBytes := 0
	for i, m := range messages {
		if p.isRecorded(m.Offset) {
			continue
		}
		dead, err := ReadDeadLetter(ctx, r.broker, m)
		switch {
		case err == nil:
		case errors.Is(err, ErrAuxiliary):
			continue
		case errors.Is(err, ErrNoLetter):
			p.done = append(p.done, m.Offset)
			r.cfg.Skipped(err)
			continue
		case errors.Is(err, errNewerFormat):
			r.fail(p, m.Offset, err)
			continue
		default:
			return err
		}
		l := &Letter{dead, m.Place(), m.Time, m.Offset}
		if send, err := r.choose(ctx, p, l); err != nil {
			return err
		} else if send {
			queue, queuedBytes = append(queue, l), queuedBytes+l.Original.Size()
		}
		// With only an offset for progress, no letter may be in flight behind one that can still fail.
		if len(queue) >= maxUnsavedLetters || queuedBytes >= maxUnsavedBytes || len(queue) > 0 && p.unwritable != nil {
			if err := r.sendAndSave(ctx, p, queue, batch, messages[:i+1]); err != nil {
				return err
			}
			queue, queuedBytes = nil, 0
		}
	}
	return r.sendAndSave(ctx, p, queue, batch, messages)
}

// progressAt returns the progress of m's partition, and loads it if m is the first under its lease.
func (r *redrive) progressAt(ctx context.Context, batch *Batch, m broker.Message) (p *redriveProgress, err error) {
	through, err := batch.rangeThrough(m)
	if p = r.progress[through.partition]; p != nil || err != nil {
		return p, err
	}
	partition := broker.Partition{Topic: m.Topic, ID: m.Partition}
	p, err = loadProgress(ctx, r.broker, partition, m.Offset, doneInfo{r.cfg.Group, r.bounds[partition].Log.ID})
	r.progress[through.partition] = p
	return p, err
}

// choose reports whether l is to be sent, after applying its edit. Otherwise it has dealt with l.
func (r *redrive) choose(ctx context.Context, p *redriveProgress, l *Letter) (send bool, err error) {
	edit, edited := r.cfg.Edits[l.Place]
	if r.cfg.Select != nil && !r.cfg.Select(*l) || r.cfg.Edits != nil && !edited {
		p.leave(l.offset)
		if !r.cfg.OutOfOrder {
			p.holdKey(l)
		}
		return false, nil
	}
	var refusal error
	if edited {
		delete(r.unusedEdits, l.Place)
		refusal = applyEdit(&l.Original, edit)
	}
	if refusal == nil && !r.cfg.Discard {
		refusal = p.checkOrder(l)
	}
	if refusal == nil && r.cfg.DryRun == nil {
		if err := p.probe(ctx, r.broker, r.cfg.Select != nil || r.cfg.Edits != nil); err != nil {
			return false, err
		}
		if p.firstLeft < l.offset {
			refusal = p.unwritable
		}
	}
	switch {
	case refusal != nil:
		r.failLetter(p, l, refusal)
	case r.cfg.Discard && r.cfg.DryRun == nil:
		p.done = append(p.done, l.offset)
		r.sent++
	}
	if r.cfg.DryRun != nil {
		return false, r.cfg.DryRun(*l)
	}
	return refusal == nil && !r.cfg.Discard, nil
}

func applyEdit(original *broker.Message, edit broker.Message) error {
	switch {
	case edit.Topic != "" && edit.Place() != original.Place():
		return fmt.Errorf("its edit is of the message %s, and the letter of %s", edit.Place(), original.Place())
	case !slices.Equal(edit.Key, original.Key):
		return fmt.Errorf("its edit has the key %.64q, and must keep %.64q, which decides its order", edit.Key, original.Key)
	}
	original.Value, original.Headers = edit.Value, edit.Headers
	return nil
}

// fail leaves a selected letter for a later run.
func (r *redrive) fail(p *redriveProgress, offset int64, err error) {
	p.leave(offset)
	r.failed++
	r.firstFailure = cmp.Or(r.firstFailure, err)
	r.cfg.Skipped(err)
}

func (r *redrive) failLetter(p *redriveProgress, l *Letter, cause error) {
	p.holdKey(l)
	r.fail(p, l.offset, fmt.Errorf("dead letter %s: %w", l.Place, cause))
}
