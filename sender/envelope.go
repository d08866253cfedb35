package sender

import "github.com/waybill-go/waybill/broker"

// An envelope holds the sender's copy of one message, from admission until its
// result has been reported. It isn't pooled: one that comes back from the
// backend's core costs more in cache misses than a new one does.
type envelope struct {
	queue   *queue
	message broker.Message // the backend writes only its Partition, Offset and Time
	loan    loan           // backs its value and headers

	// report takes the result. With direct, it runs at once and must not block;
	// otherwise it is a user's callback. With none, Flush reports a failure.
	report   func(Receipt, error)
	endTrace func(Receipt, error)
	ticket   ticket
	refusal  refusal

	// Guarded by queue.mu.
	seq        uint64
	stoppedBy  *failedKey // set at admission, if its key had failed by then
	prev, next *envelope
	settled    bool

	direct    bool
	partition int32
}

// produce hands the message to b. After an error it is no longer in the queue.
func (e *envelope) produce(b producer, route broker.Route) error {
	b.Produce(&e.message, route, e.answer)
	if err := e.refusal.collect(); err != nil && e.queue.withdraw(e) {
		return err
	}
	return nil
}

// Check implements broker.Guard.
func (e *envelope) Check() error { return e.queue.check(e) }

func (e *envelope) answer(err error) {
	if !e.refusal.catch(err) {
		e.queue.settle(e, err)
	}
}
