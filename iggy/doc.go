// Package iggy is the Apache Iggy backend. Importing it registers iggy:// (TCP)
// and iggy+http:// with broker.Open.
//
// A message that is reported as stored survives a crash of the server, and
// keeps its key, value and headers as on any other backend. The server sets
// its time. Lost connections, logins and group memberships are restored
// automatically. docs/iggy.md is the manual.
//
// # Files
//
// Package internal/transport talks to the server, and internal/mapping encodes
// keys and headers. This package builds the broker contract on them:
//
//   - iggy.go, config.go, url.go: the Broker and its settings.
//   - admin.go, topic.go, locate.go: topics, their IDs and bounds, and positions.
//   - produce.go: sending.
//   - reader.go, fetch.go: the Reader and its goroutines.
//   - refresh.go, start.go: which partitions a reader has, and where it starts on each.
//   - poll.go, pollsize.go, flush.go: reading messages.
//   - pause.go: paused partitions.
//   - cursor.go: noticing that a log was purged or lost its tail.
//   - commit.go: a reader's commits. checkpoint.go, commit_outside.go: the Broker's.
//   - groupstore*.go: what a group keeps on the server. Iggy stores only an offset, so
//     the rest is in marks, which are empty consumer groups whose names hold data.
//   - group_balanced.go: groups that share partitions, as Iggy consumer groups.
//   - group_single.go, lock.go, lock_monitor.go: groups with one active reader.
package iggy
