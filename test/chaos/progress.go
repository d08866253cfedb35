package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/waybill-go/waybill/test/chaos/check"
	"github.com/waybill-go/waybill/test/chaos/history"
)

// replyDelay keeps some waits open at any time, for a fault to strike.
const replyDelay = 1500 * time.Millisecond

// A progress follows the history while it is written.
type progress struct {
	mu           sync.Mutex
	reader       *history.Reader
	acknowledged int
	open         map[history.ID]string            // the waits without a match, and their cursors
	followed     map[int32]int64                  // in each partition, the offset after the last that the follower has read
	cut          map[history.ID]bool              // the messages that were lost with a tail or a topic
	unanswered   []history.Event                  // the waits whose message is yet to be sent
	recordedBy   map[history.Kind]map[string]bool // the clients that have recorded each kind
	holders      map[string]string                // by group, the client that has last recorded a held message
}

func newProgress(source io.Reader) *progress {
	return &progress{
		reader: history.NewReader(source), open: map[history.ID]string{}, followed: map[int32]int64{}, cut: map[history.ID]bool{},
		recordedBy: map[history.Kind]map[string]bool{}, holders: map[string]string{},
	}
}

// with calls f once all that has been recorded is taken in.
func (p *progress) with(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for e := range p.reader.Events(history.Send, history.Failed, history.Finished, history.Fetched) {
		switch e.Kind {
		case history.Done:
			p.acknowledged += len(e.Messages)
		case history.Read:
			for _, m := range e.Messages {
				if !p.cut[m.ID] {
					p.followed[m.Partition] = max(p.followed[m.Partition], m.Offset+1)
				}
			}
		case history.Truncated, history.Purged, history.Remade:
			for partition, end := range e.Offsets {
				p.followed[partition] = min(p.followed[partition], end)
			}
			for _, m := range e.Messages {
				p.cut[m.ID] = true
			}
		case history.Await:
			if _, known := p.open[e.Wait]; !known {
				p.unanswered = append(p.unanswered, e)
			}
			p.open[e.Wait] = e.Text
		case history.Held:
			p.holders[e.Group] = e.Name()
		case history.Matched, history.Stopped:
			delete(p.open, e.Wait)
		default:
			if p.recordedBy[e.Kind] == nil {
				p.recordedBy[e.Kind] = map[string]bool{}
			}
			p.recordedBy[e.Kind][e.Client] = true
		}
	}
	f()
}

func (p *progress) stored() (n int) {
	p.with(func() { n = p.acknowledged })
	return n
}

// lacks returns an error unless so many clients have recorded each kind of event.
func (p *progress) lacks(clients map[history.Kind]int) (err error) {
	p.with(func() {
		for kind, want := range clients {
			if got := len(p.recordedBy[kind]); got < want {
				err = fmt.Errorf("%d clients have recorded %q, want %d", got, kind, want)
			}
		}
	})
	return err
}

func (p *progress) holder(group string) (client string) {
	p.with(func() { client = p.holders[group] })
	return client
}

func (p *progress) waits() (cursors map[history.ID]string) {
	p.with(func() { cursors = maps.Clone(p.open) })
	return cursors
}

// behind returns why the readers without a group aren't through with the log, if they aren't.
func (p *progress) behind(orders check.Log, follower bool) (err error) {
	p.with(func() {
		if follower {
			err = checkCaughtUp("the follower", p.followed, orders)
		}
		for _, entries := range orders {
			if i := slices.IndexFunc(entries, func(e history.Entry) bool { return p.open[e.ID] != "" }); i >= 0 {
				err = fmt.Errorf("the hub still waits for %s", entries[i])
			}
		}
	})
	return err
}

// dueAnswers returns each awaited message once, in the order of the waits.
func (p *progress) dueAnswers() (entries []history.Entry) {
	p.with(func() {
		for _, e := range p.unanswered {
			if time.Since(time.UnixMilli(e.At)) < replyDelay {
				break
			}
			entries = append(entries, history.Entry{ID: e.Wait})
		}
		p.unanswered = slices.Delete(p.unanswered, 0, len(entries))
	})
	return entries
}
