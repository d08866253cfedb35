// Package sender sends messages to one topic, with keys taken from their XML or JSON.
//
// A send ends in one of three ways, which broker.OutcomeOf tells apart: stored,
// not stored, or unknown. Messages with one key, sent from one goroutine, are
// stored in the order of the calls. After one of them fails, none is stored that
// was queued before the caller could know: those fail with broker.ErrEarlierFailed.
//
// Config.KeyFunc, Config.Encoder and Config.Middleware take code of your own.
//
// # Files
//
// A message passes through these, in this order:
//
//	sender.go, batch.go   Send, SendAsync, SendBatch, Flush and Close
//	middleware.go         the user's middleware
//	tracer.go             the Tracer, which is the innermost of that
//	prepare.go            finds the key (key.go) and encodes the value (encoder.go)
//	limiter.go            waits while the queue is full
//	queue.go, entry.go    keep a copy (arena.go, buffer.go) until its result is reported
//	failedkeys.go         fails the messages that follow a failed one of their key
//	pause.go              keeps a sending loop waiting while a failure's callback runs
//	serial.go             keeps a key's order on a backend without guards
//	callbacks.go          runs SendAsync's callbacks
//	flush.go              waits for the queue to empty, or gives up on it
//
// SendIn (parent.go) leaves that path after prepare.go, and gives the message to
// a transaction. Broker transactions are in transactions.go and tx.go.
package sender
