package sender

import (
	"github.com/waybill-go/waybill/broker"
)

// An entry is the queue's copy of one message, kept until its result has been reported.
// Entries aren't pooled: one that was last used on the backend's core costs more in cache
// misses than a new one does.
type entry struct {
	queue      *queue
	message    broker.Message // the backend writes only its Partition, Offset and Time
	allocation allocation     // the memory of its value and headers
	permit     permit
	tooLarge   tooLargeCatcher

	done      func(Receipt, error) // takes the result; if nil, Flush reports a failure
	onResult  func(Receipt, error) // the middleware's, or nil
	valueHash uint64               // set when a message with a callback fails; see pause

	// Guarded by queue.mu.
	seq        uint64      // counts from 1, in the order of queueing
	stoppedBy  *keyFailure // set when it is queued, if its key has failed
	prev, next *entry
	completed  bool // it has its result

	mode      sendMode
	partition int32 // what the route's Partition points to
}

// A sendMode says whether a message's caller waits for its result.
type sendMode uint8

const (
	blocking sendMode = iota // Send or SendBatch: done only wakes the caller, and runs at once
	async                    // SendAsync: done is the user's callback
)

func (e *entry) hasCallback() bool { return e.mode == async && e.done != nil }

// produce hands the message to the backend. After an error it is no longer in the queue.
func (e *entry) produce(route broker.Route) error {
	var to producer = e.queue.serial.broker
	if e.message.Key != nil {
		route.Guard = e
		to = e.queue.serial.producerFor(e.message.Key)
	}
	to.Produce(&e.message, route, e.onAnswer)
	if err := e.tooLarge.collect(); err != nil {
		return e.queue.withdraw(e, err)
	}
	return nil
}

// Check implements broker.Guard.
func (e *entry) Check() error { return e.queue.checkGuard(e) }

func (e *entry) onAnswer(err error) {
	if !e.tooLarge.catch(err) {
		e.queue.complete(e, err)
	}
}

// A completion is an entry with its result.
type completion struct {
	entry *entry
	Result
	keyFailure *keyFailure // the failure that the result tells the caller of, or nil
	abandoned  bool        // Close gave up on the message
}
