// Package consumer reads messages from topics, alone or in a consumer group:
//
//   - [Consumer.Poll] and [Once] return them in batches.
//   - [Consumer.Await] reads until one matches.
//   - The triggers, [Consumer.Realtime] and [Consumer.Interval], call a handler until shutdown.
//   - [Consumer.Streams] hands over whole partitions, to callers that store their own positions.
//
// Delivery is at-least-once. A message is finished when your code is done with it;
// [CommitMode] says what counts as done. A group's committed offset never passes an
// unfinished message, so after a crash or a rebalance those are delivered again.
// If messages are deleted before they are read, reading stops with [broker.ErrGap].
//
// # Files
//
// Each message takes this way:
//
//   - fetch.go reads it from the backend, and buffer.go keeps it until it is delivered.
//   - poll.go, await.go or a trigger delivers it.
//   - ledger.go records that it is delivered, and later finished. Each assigned partition
//     has a ledger in its partitionState (partition.go).
//   - committer.go commits each partition up to its first unfinished message, on a
//     timer or for the calls in commit.go. With transactions, transaction.go does.
//
// The other files are:
//
//   - Where to start: start.go, fromlast.go and groupstart.go. Where the log ends: bounds.go.
//   - Whether the group has assigned every partition: assignment.go.
//   - Realtime and Streams fetch through feed.go, within the memory that budget.go allows.
//     They need no buffer or ledger, and tell the committer themselves how far they are.
//   - Realtime: backlog.go and run.go hold a partition's messages in offset order, and
//     queues.go by key. scheduler.go gives the queues to the workers in realtime.go,
//     and failure.go times their retries.
//   - Streams: streams.go, stream.go, piece.go, seek.go and reread.go.
//   - Triggers: runner.go, interval.go, retry.go, health.go, deadletter*.go and redrive*.go.
//   - Await: deadline.go, and the wait*.go files, which keep two waits from sharing a position.
//   - What is stored with each offset: metadata.go. A group's offsets: lag.go and offsets.go.
package consumer
