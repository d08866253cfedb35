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

// ErrOtherWait means that a wait with another matcher or other arguments has used this
// consumer or its group, and may have skipped the message that this call is looking for.
var ErrOtherWait = errors.New("another wait may have passed over this one's message")

const hubAdvice = "for waits that differ, such as one per order, use a hub (package await), or a consumer each with no group"

// A waitGuard stops one Await from hiding a message from another. A wait for order 2 skips
// the reply to order 1, and a later wait for order 1 at that position would never find it.
// So a different wait is refused with ErrOtherWait:
//
//   - on this consumer, once a wait has skipped a message;
//   - in its group, once a wait has committed past a skipped message. That wait then owns
//     the group, which is recorded in the offset metadata and checked in waitconflict.go.
//
// Commits are paused from the first skipped message until the wait has a match, or
// ownershipDelay has passed. So a wait with a typing mistake doesn't take over a group.
type waitGuard struct {
	committer *committer

	// Guarded by Consumer.reading.
	registered     []*partitionState // the assignment at the last registerWait; nil forces another
	registeredAt   time.Time
	verifiedSample string // the last sample from the group that spec was seen to match

	mu               sync.Mutex
	spec             *waitSpec       // the latest wait, which the fields below describe
	firstMatch       *broker.Message // nil until it has one
	sampleMatch      string          // the sampleRef of firstMatch, if spec isn't fully described
	nonce            string          // identifies a bare closure until it has a match
	firstRunAt       time.Time       // when it first ran, here or elsewhere in the group
	skipped          bool            // it has skipped a message
	ownershipPending bool            // ownGroup has paused commits to resume, or a new sample to store
	ownsGroup        bool            // skipped messages are committed without waiting for a match
}

// noncePrefix marks a sampleMatch in the metadata that is a random id, and not a message.
const noncePrefix = "_"

// ownershipDelay is how long a wait without a match keeps commits paused. It can't do so for
// ever: retention would delete the messages that it skipped, and its next run would find a gap.
const ownershipDelay = time.Hour

// admit makes spec this consumer's wait, unless a different one has skipped a message.
func (g *waitGuard) admit(ctx context.Context, spec *waitSpec) (err error) {
	last := g.spec
	same := last != nil && spec.matcherID == last.matcherID && spec.argsID == last.argsID
	if same && !spec.fullyDescribed && !spec.sameMatcherValue(last) {
		// Two closures are the same wait only if the new one matches what the last one found.
		same = g.firstMatch != nil
		if same {
			if same, err = spec.matches(ctx, *g.firstMatch); err != nil {
				return err
			}
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case same:
	case g.skipped:
		return fmt.Errorf("%w on this consumer: to repeat a wait, pass the same matcher and arguments; %s", ErrOtherWait, hubAdvice)
	default:
		g.firstMatch, g.sampleMatch, g.ownsGroup, g.registered, g.verifiedSample = nil, "", false, nil, ""
		g.nonce, g.firstRunAt = noncePrefix+digest(rand.Text()), time.Now()
	}
	g.spec = spec
	return nil
}

// skip skips the first n messages of seg. Unless the wait owns the group, it first pauses
// the partition's commits, so that the timer doesn't commit past them.
func (g *waitGuard) skip(seg *segment, n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if n > 0 {
		g.skipped = true
		if seg.partition.mode != None && !g.ownsGroup {
			g.ownershipPending = true
			seg.partition.pauseCommits(true)
		}
		if g.ownershipPending && !g.ownsGroup && !g.spec.isBareClosure() && time.Since(g.firstRunAt) > ownershipDelay {
			g.ownGroup()
		}
	}
	seg.skip(n)
}

// recordMatch keeps the wait's first match, as the sample that identifies a closure.
func (g *waitGuard) recordMatch(m broker.Message) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.firstMatch != nil {
		return
	}
	g.firstMatch = new(footprint.Detach(m))
	if !g.spec.fullyDescribed {
		// Each run stores a new sample, since retention will delete the old one.
		g.sampleMatch, g.ownershipPending = sampleRef(&m), g.ownershipPending || g.ownsGroup
	}
}

// ownGroupIfMatched is called when messages are finished. If the wait has had a match, what
// it skipped may be committed from now on.
func (g *waitGuard) ownGroupIfMatched() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ownershipPending && (g.firstMatch != nil || g.ownsGroup) {
		g.ownGroup()
	}
}

// ownGroup records the wait as the group's owner, and resumes commits. The caller holds g.mu.
func (g *waitGuard) ownGroup() {
	g.ownershipPending, g.ownsGroup = false, true
	for _, ps := range g.committer.all() {
		ps.editMetadata(g.writeMetadata)
		ps.pauseCommits(false)
	}
}

// checkPollAllowed refuses a Poll or a trigger after a wait that skipped messages and found
// nothing. Its commits would pass those messages, which nobody has processed.
func (g *waitGuard) checkPollAllowed() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ownershipPending && g.firstMatch == nil && !g.ownsGroup {
		return fmt.Errorf("%w: it found nothing, so open a new consumer to read from the group's position", ErrOtherWait)
	}
	return nil
}

// writeMetadata describes the wait in a partition's metadata. The caller holds g.mu.
func (g *waitGuard) writeMetadata(meta *offsetMetadata) {
	spec := g.spec
	if meta.matcherID != spec.matcherID || meta.argsID != spec.argsID {
		meta.matcherID, meta.argsID, meta.sampleMatch = spec.matcherID, spec.argsID, ""
	}
	meta.firstRunAt, meta.stopped = g.firstRunAt.UnixMilli(), false
	meta.ownsGroup = meta.ownsGroup || g.ownsGroup
	if meta.ownsGroup {
		meta.firstRunAt = 0
	}
	switch {
	case meta.ownsGroup && g.sampleMatch != "":
		meta.sampleMatch = g.sampleMatch
	case !meta.ownsGroup && spec.isBareClosure():
		meta.sampleMatch = g.nonce
	case strings.HasPrefix(meta.sampleMatch, noncePrefix):
		meta.sampleMatch = ""
	}
}

// unregister is called by Close. If the wait doesn't own the group, it is marked as stopped,
// so that a different wait may use the group.
func (g *waitGuard) unregister() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.spec == nil {
		return
	}
	for _, ps := range g.committer.live() {
		ps.editMetadata(func(meta *offsetMetadata) {
			if !meta.ownsGroup && g.spec.hasIDs(meta.matcherID, meta.argsID) {
				meta.stopped, meta.sampleMatch = true, ""
			}
		})
	}
}
