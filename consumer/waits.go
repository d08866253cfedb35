package consumer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/footprint"
)

// ErrOtherWait refuses a wait whose message may have been passed over by a wait
// with another matcher or other arguments.
var ErrOtherWait = errors.New("another wait may have passed over this one's message")

const hubAdvice = "for waits that differ, such as one per order, use a hub (package await), or a consumer each with no group"

// waits keeps one wait from hiding a message from another. A consumer, and a
// group, belongs to the first wait that passes over a message.
type waits struct {
	committer *committer

	// Only the goroutine that reads touches these.
	cleared   []*track // the share for which the group was last checked; nil if it must be
	clearedAt time.Time
	proven    string // the last witness that the question has matched

	mu       sync.Mutex
	question *question // of the latest wait
	witness  string    // its first match, as a note names it
	match    *broker.Message
	nonce    string    // stands for the witness until there is one
	tried    time.Time // when it first ran, here or in the group
	passed   bool      // it has passed over a message
	unsigned bool      // the notes, or what is due, lag behind it
	bound    bool      // the group's notes say that it is this wait's
}

// noncePrefix marks a witness that is only a random name for one consumer's wait.
const noncePrefix = "_"

// trial is how long a wait that finds nothing leaves its group where it is. By then it is
// no typing mistake, and retention would in time take what it has read for a gap.
const trial = time.Hour

// ask admits a wait on this consumer.
func (w *waits) ask(ctx context.Context, q *question) (err error) {
	last := w.question
	same := last != nil && q.matcherID == last.matcherID && q.argsID == last.argsID
	if same && !q.complete && !q.sameValue(last) {
		if same = w.match != nil; same {
			if same, err = q.matches(ctx, *w.match); err != nil {
				return err
			}
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case same:
	case w.passed:
		return fmt.Errorf("%w on this consumer: to repeat a wait, pass the same matcher and arguments; %s", ErrOtherWait, hubAdvice)
	default:
		w.match, w.witness, w.bound, w.cleared, w.proven = nil, "", false, nil, ""
		w.nonce, w.tried = noncePrefix+digest(rand.Text()), time.Now()
	}
	w.question = q
	return nil
}

// passOver skips n messages. They are committed with the next match, or at once
// if the group is this wait's: a wait that finds nothing takes no group.
func (w *waits) passOver(r *run, n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if n > 0 {
		if w.passed = true; r.track.mode != None && !w.bound {
			w.unsigned = true
			r.track.hold(true)
		}
		if w.unsigned && !w.bound && !w.question.anonymous() && time.Since(w.tried) > trial {
			w.bind()
		}
	}
	r.skip(n)
}

func (w *waits) matched(m broker.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.match != nil {
		return
	}
	if w.match = new(footprint.Detach(m)); !w.question.complete {
		// Each run renews the group's witness, or retention would take it.
		w.witness, w.unsigned = witnessOf(&m), w.unsigned || w.bound
	}
}

// release makes what was passed over due, and the group this wait's, if it has had a match.
func (w *waits) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.unsigned && (w.match != nil || w.bound) {
		w.bind()
	}
}

func (w *waits) bind() {
	w.unsigned, w.bound = false, true
	for _, t := range w.committer.all() {
		t.editNote(w.sign)
		t.hold(false)
	}
}

// allowOthers refuses a poll or a trigger whose commits would pass what a wait has passed over in vain.
func (w *waits) allowOthers() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.unsigned && w.match == nil && !w.bound {
		return fmt.Errorf("%w: it found nothing, so open a new consumer to read from the group's position", ErrOtherWait)
	}
	return nil
}

// sign puts the wait in a note. The caller holds w.mu.
func (w *waits) sign(n *note) {
	q := w.question
	if n.matcher != q.matcherID || n.args != q.argsID {
		n.matcher, n.args, n.witness = q.matcherID, q.argsID, ""
	}
	n.tried, n.idle = w.tried.UnixMilli(), false
	if n.passed || w.bound {
		n.tried = 0
	}
	switch n.passed = n.passed || w.bound; {
	case n.passed && w.witness != "":
		n.witness = w.witness
	case !n.passed && q.anonymous():
		n.witness = w.nonce
	case strings.HasPrefix(n.witness, noncePrefix):
		n.witness = ""
	}
}

// withdraw leaves the group to any wait, unless this one has moved it.
func (w *waits) withdraw() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.question == nil {
		return
	}
	for _, t := range w.committer.live() {
		t.editNote(func(n *note) {
			if !n.passed && w.question.fits(n.matcher, n.args) {
				n.idle, n.witness = true, ""
			}
		})
	}
}
