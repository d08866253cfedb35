// Package pipe moves messages from topics to other topics: it consumes, matches, transforms and sends.
//
// On one Kafka cluster a pipe is exactly-once. Between brokers it is at-least-once, and commits only
// what is stored. Either way it keeps each key's order, and a key that waits for a retry holds up no other.
package pipe

// The files, in the order in which a message meets them:
//
//	config.go   the settings
//	pipe.go     opens and runs a pipe
//	end.go      stops it at the end of the log
//	worker.go   one partition's loop
//	apply.go    calls the transform, and decides what follows a failure
//	retries.go  keeps the keys that wait for a retry
//	round.go    collects outputs and dead letters
//	encode.go   encodes the outputs
//	ledger.go   knows which messages are finished, also behind such a key
//	store.go    stores a round, through outages and refusals
//	send.go     does that at least once
//	batcher.go  does that exactly once, in transactions that partitions share
