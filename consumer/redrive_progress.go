package consumer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/sender"
)

// doneInfo says that a record's value lists offsets of its partition that Group's redrive is
// done with, as JSON pairs of a first offset and the one after the last.
type doneInfo struct {
	Group string `json:"group"`
	// Log is the ID of the topic's log. In a copy of the topic, the offsets would be those of other letters.
	Log string `json:"log"`
}

const (
	// rangesPerRecord keeps a record under 1 KB, for a topic with a low limit.
	rangesPerRecord = 32
	bytesPerRange   = len("[999999999999,999999999999],")
)

// A redriveProgress is what a redrive knows of one partition of the dead-letter topic. The group's
// offset stays at the first letter that is left for a later run. Records in the partition list what
// is done beyond it, and also before it, since Kafka forgets an idle group's offset after a week.
type redriveProgress struct {
	partition broker.Partition
	id        doneInfo
	recorded  [][2]int64 // by earlier runs, sorted
	done      []int64    // by this run, and not yet saved
	firstLeft int64
	leftByKey map[orderKey]int64 // the offset of each key's first letter that is left
	probed    bool
	// unwritable is why the topic takes no records. The group's offset is then all the progress.
	unwritable error
}

// An orderKey is the same for letters that must go back in order.
type orderKey struct{ topic, group, keyDigest string }

// loadProgress reads the records of the partition, which all lie after the letters that they list.
func loadProgress(ctx context.Context, b broker.Broker, p broker.Partition, from int64, id doneInfo) (*redriveProgress, error) {
	progress := &redriveProgress{partition: p, id: id, firstLeft: math.MaxInt64, leftByKey: map[orderKey]int64{}}
	err := scanRecords(ctx, b, p, from, func(info recordInfo, value []byte) bool {
		var ranges [][2]int64
		if d := info.Done; d != nil && d.Group == id.Group && !checkpoint.Remade(broker.Log{ID: d.Log}, broker.Log{ID: id.Log}) && json.Unmarshal(value, &ranges) == nil {
			progress.recorded = append(progress.recorded, ranges...)
		}
		return true
	})
	slices.SortFunc(progress.recorded, func(a, b [2]int64) int { return cmp.Compare(a[0], b[0]) })
	return progress, err
}

// isRecorded reports whether an earlier run has dealt with the offset. The offsets must rise from call to call.
func (p *redriveProgress) isRecorded(offset int64) bool {
	for len(p.recorded) > 0 && p.recorded[0][1] <= offset {
		p.recorded = p.recorded[1:]
	}
	return len(p.recorded) > 0 && p.recorded[0][0] <= offset
}

func (l *Letter) orderKey() orderKey {
	return orderKey{l.Original.Topic, l.Group, digest(string(l.Original.Key))}
}

// leave keeps the offset for a later run.
func (p *redriveProgress) leave(offset int64) { p.firstLeft = min(p.firstLeft, offset) }

// holdKey keeps the later letters of l's key behind l.
func (p *redriveProgress) holdKey(l *Letter) {
	if l.Original.Key != nil && p.checkOrder(l) == nil {
		p.leftByKey[l.orderKey()] = l.offset
	}
}

// checkOrder returns an error if l would overtake an earlier letter of its key.
func (p *redriveProgress) checkOrder(l *Letter) error {
	if len(p.leftByKey) == 0 || l.Original.Key == nil {
		return nil
	}
	if first, held := p.leftByKey[l.orderKey()]; held && first < l.offset {
		return fmt.Errorf("%w: %s@%d", ErrOutOfOrder, p.partition, first)
	}
	return nil
}

// probe stores an empty record of the full size, once, to learn before a letter is sent whether
// that can be recorded. A run that isn't selective can do without, since it leaves no letters out.
func (p *redriveProgress) probe(ctx context.Context, b broker.Broker, selective bool) error {
	if p.probed {
		return nil
	}
	p.probed = true
	err := p.writeRecords(ctx, b, append([]byte("[]"), bytes.Repeat([]byte(" "), rangesPerRecord*bytesPerRange)...))
	if err == nil {
		return nil
	}
	err = fmt.Errorf("can't write to %s, to record which letters are sent: %w", p.partition, err)
	if selective || !refused(err) {
		return err
	}
	p.unwritable = err
	slog.Warn("only the group's offset says which letters are sent, and they will be sent again if it expires", "error", err)
	return nil
}

// save stores what is done among the messages, which are consecutive ones of the batch.
func (p *redriveProgress) save(ctx context.Context, b broker.Broker, batch *Batch, messages []broker.Message) (err error) {
	doneBefore := min(p.firstLeft, messages[len(messages)-1].Offset+1)
	var values [][]byte
	for some := range slices.Chunk(p.takeRanges(doneBefore), rangesPerRecord) {
		value, _ := json.Marshal(some) // numbers can't fail
		values = append(values, value)
	}
	if p.unwritable == nil {
		err = p.writeRecords(ctx, b, values...)
	}
	if !p.probed && refused(err) {
		err = nil // these were only foreign messages, which it does no harm to report again
	} else if err != nil {
		err = fmt.Errorf("can't record which letters are sent, so a later run may send them again: %w", err)
	}
	n, _ := slices.BinarySearchFunc(messages, doneBefore, func(m broker.Message, offset int64) int { return cmp.Compare(m.Offset, offset) })
	if n > 0 {
		return errors.Join(err, batch.CommitThrough(ctx, messages[n-1]))
	}
	return err
}

// takeRanges returns nil if nothing is newly done. Otherwise the first range is all before doneBefore.
func (p *redriveProgress) takeRanges(doneBefore int64) [][2]int64 {
	if len(p.done) == 0 {
		return nil
	}
	ranges := [][2]int64{{0, doneBefore}}
	slices.Sort(p.done)
	for _, offset := range p.done {
		if last := &ranges[len(ranges)-1]; offset == last[1] {
			last[1]++
		} else if offset > last[1] {
			ranges = append(ranges, [2]int64{offset, offset + 1})
		}
	}
	p.done = nil
	return ranges
}

func (p *redriveProgress) writeRecords(ctx context.Context, b broker.Broker, values ...[]byte) error {
	var records []sender.Message
	for _, value := range values {
		records = append(records, record([]byte(rand.Text()), value, &p.partition.ID, recordInfo{Done: &p.id}))
	}
	s, err := sender.New(b, sender.Config{Topic: p.partition.Topic})
	if err == nil {
		_, err = s.SendBatch(ctx, records)
	}
	return err
}

// groupOffsets is a Start at a group's offsets, for a reader that mustn't join it.
type groupOffsets string

func (g groupOffsets) resolve(ctx context.Context, b broker.Broker, bounds partitionBounds) (broker.Offsets, error) {
	starts, err := b.Committed(ctx, string(g), bounds.topics()...)
	if err != nil {
		return nil, err
	}
	all, _ := FromFirst().resolve(ctx, b, bounds) // it asks the broker nothing
	maps.Copy(all, starts)
	return all, nil
}
