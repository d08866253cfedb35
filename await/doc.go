// Package await waits for replies, any number at once, with one reader.
//
// A [Hub] takes a key from each message, and only the waiters with that key run their
// matcher. It joins no group and commits nothing, so every replica of a service sees
// every reply. A wait that must survive a restart saves its [Cursor].
//
// # Files
//
// Callers add waiters to the Hub (hub.go, waiter.go, request.go). The hub has two goroutines:
//
//   - The scanner (scanner.go) fetches messages, takes their keys (key.go) and ends the waits
//     that they match (match.go). It seeks back for waits that come with a cursor (cursor.go,
//     resume.go), and handles deleted messages and recreated topics (gaps.go).
//   - The other times waits out, once the scanner has read past their deadlines (deadline.go).
//
// They share the reader's offsets (positions.go) and the waiters under one lock, Hub.mu.
package await
