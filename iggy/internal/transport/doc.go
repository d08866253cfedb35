// Package transport talks to one stream of an Iggy server, over TCP or HTTP.
// It keeps Iggy's own ideas of offsets and groups, and reports failures with
// the errors of package broker.
//
// # Files
//
//   - transport.go, page.go, topic.go, errors.go: the Conn interface and its types.
//   - pool.go, socket.go: connections, their deadlines and their reuse.
//   - tcp*.go: the binary protocol of Iggy 0.8.
//   - http*.go: the HTTP API of Iggy 0.8 and 0.9.
//   - durable_send.go, recovery*.go: sending to and reading from a log with a torn write.
//
// # Torn writes
//
// Iggy writes a batch to its log file, and then adds an index entry for each
// message, which says where the message ends. If the server is killed in between,
// Iggy 0.8 keeps the unindexed bytes and gives their offsets to new messages. The
// next index entry then spans the unindexed messages as well as its own:
//
//	log:    | message 6 | unindexed 7 | unindexed 8 | message 7 | message 8 |
//	index:  | entry 6   | entry 7                               | entry 8   |
//
// A poll by offset that includes entry 7 fails. A poll by time isn't checked by the
// server and returns all the bytes, so a recoveryReader can pick out the messages.
// The unindexed ones were never reported as stored, and are dropped.
//
// Two cases are harder:
//
//   - The unindexed bytes end in a partial message. Over TCP the decoder resyncs by
//     searching the bytes for the next header. Over HTTP the server does the decoding,
//     and the message behind the partial one can't be read. So a sender reads back
//     its first message after a possible restart, the canary, and resends it in that case.
//   - The segment's index was empty. The server then also skips one offset, and every
//     entry of that segment is off by one, so the whole segment is read by time.
//
// An offset at which there is nothing to read is a Hole.
package transport
