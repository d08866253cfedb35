package client

import (
	"context"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/chaos/history"
)

// An order's number says what happens to it. These share no factor with each other, with 2 or
// with the number of scripts, so every combination comes up.
const (
	chainEvery    = 7
	changeEvery   = 11
	troubledEvery = 23
	// rarelyEvery takes the place of troubledEvery after the firstOrders, as parking takes many transactions.
	rarelyEvery = 199
)

const firstOrders = 1500

// A script is how a wait is answered.
type script int64

const (
	onceAtOnce  script = iota // before the commit, for the first of a chain
	twiceAtOnce               // the same
	inGoodTime
	justBefore
	justAfter
	oneThenAnother
	twoTogether
	onlyStrays
	noAnswer
	scripts
)

func isTroubled(order int64) bool {
	return order%rarelyEvery == 0 || order < firstOrders && order%troubledEvery == 0
}

func hasNext(id history.ID) bool { return id.Step() == 1 && id.Order()%chainEvery == 0 }

// hasTwoTopics makes half of the chains stay with their kind, and half change it.
func hasTwoTopics(id history.ID) bool { return id.Order()>>(id.Step()-1)&1 == 1 }

// changeOf returns what the starter does to a wait, if anything, and the deadline that it then has.
func changeOf(id history.ID, deadline time.Time) (history.Change, time.Time) {
	if hasNext(id) && hasTwoTopics(id) == hasTwoTopics(id+1) { // a change goes by kind and key, and could strike the next wait
		return "", deadline
	}
	switch id.Order() % changeEvery {
	case 0:
		return history.Cancelled, deadline
	case 1:
		return history.Moved, deadline.Add(WaitLife / 2)
	case 2:
		return history.Moved, deadline.Add(-WaitLife / 4)
	}
	return "", deadline
}

// playOrder calls answered when the replies that precede the commit are sent. over is closed after that transaction.
func (s *starter) playOrder(ctx context.Context, id history.ID, deadline time.Time, answered func(), over <-chan struct{}) {
	change, deadline := changeOf(id, deadline)
	if change != "" {
		s.pending.Go(func() {
			<-over
			s.change(ctx, id, change, deadline)
		})
	}
	order := id.Order()
	if first := script(order) % scripts; first <= twiceAtOnce {
		s.play(ctx, first, id, deadline)
		answered()
	} else {
		answered()
		s.play(ctx, first, id, deadline)
	}
	if hasNext(id) {
		s.play(ctx, script(order)/scripts%scripts, id+1, deadline.Add(WaitLife))
	}
}

func (s *starter) play(ctx context.Context, how script, id history.ID, deadline time.Time) {
	second := hasTwoTopics(id) && rand.N(2) == 0
	// The other of two replies has the other topic, if there is one, or sometimes the same partition.
	other := hasTwoTopics(id) && second == (rand.N(4) == 0)
	now := time.Now()
	sometime := now.Add(time.Duration(rand.Float64() * float64(deadline.Sub(now))))
	switch how {
	case onceAtOnce:
		s.reply(ctx, now, id, second)
	case twiceAtOnce:
		s.reply(ctx, now, id, second)
		s.reply(ctx, now, id, other)
	case inGoodTime:
		s.stray(ctx, id)
		s.reply(ctx, sometime, id, second)
	case justBefore:
		s.reply(ctx, deadline.Add(-moment()), id, second)
	case justAfter:
		s.reply(ctx, deadline.Add(moment()), id, second)
	case oneThenAnother:
		s.reply(ctx, sometime, id, second)
		s.reply(ctx, time.Now().Add(4*moment()), id, other)
	case twoTogether:
		var both sync.WaitGroup
		both.Go(func() { s.reply(ctx, sometime, id, other) })
		s.reply(ctx, sometime, id, second)
		both.Wait()
	case onlyStrays:
		s.stray(ctx, id)
	default:
	}
}

// moment is from 1 to 256 ms, and as often under 16 as over.
func moment() time.Duration {
	return time.Duration(math.Exp2(8*rand.Float64()) * float64(time.Millisecond))
}

// stray sends a message with the wait's key that its matcher refuses, or on a topic that its kind lacks.
func (s *starter) stray(ctx context.Context, id history.ID) {
	if hasTwoTopics(id) || rand.N(2) == 0 {
		s.reply(ctx, time.Now(), history.WaitID(id.Order(), 0), false)
	} else {
		s.reply(ctx, time.Now(), id, true)
	}
}

// reply sends one answer when it is due, and records the outcome.
func (s *starter) reply(ctx context.Context, due time.Time, to history.ID, second bool) {
	if wait.Sleep(ctx, time.Until(due)) != nil {
		return
	}
	id := history.FirstID(s.Writer) - 1 + history.ID(s.replies.Add(1))*history.StepsPerOrder + to
	via, m := s.confirmations, sender.Message{Value: id.Value(), Headers: []broker.Header{{Key: stepHeader, Value: []byte(strconv.Itoa(id.Step()))}}}
	if second { // not by the key's hash, so that an order's two partitions often have two owners
		via, m.Partition = s.cancellations, new(int32)
		*m.Partition = int32(id.Order() / 2 % int64(s.Partitions))
	}
	receipt, err := via.Send(ctx, m)
	via.end([]history.Entry{{ID: id}}, []sender.Receipt{receipt}, err)
}
