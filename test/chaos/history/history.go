// Package history is the record of a chaos run.
//
// All processes append to one file, with one write for each event. So the file
// has the events in the order in which they happened, without any clock, and an
// event that Record has returned from survives a SIGKILL.
package history

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Kind is what an Event tells.
type Kind string

// A send is recorded before it begins, and its outcome after. One with no
// outcome was cut short by a kill, and counts as Unknown.
const (
	Send       Kind = "send"
	Done       Kind = "done"
	Failed     Kind = "failed"
	RolledBack Kind = "rolled back"
	Unknown    Kind = "unknown"
	Queued     Kind = "queued" // the writer heard of no failure between these and its others of the same Window

	Finished  Kind = "finished"  // a member of Group has done its work, and hasn't told Waybill yet
	Committed Kind = "committed" // the broker has shown Offsets for Group
	Read      Kind = "read"      // a consumer without a group got the messages
	Await     Kind = "await"     // Wait is registered, and its cursor is Text
	Resumed   Kind = "resumed"   // Wait is registered again, from a saved cursor
	Matched   Kind = "matched"   // Wait has ended with the message

	Opened   Kind = "opened"   // the client has a new consumer or hub
	Assigned Kind = "assigned" // a reader of its own has the partitions in Offsets for the first time
	Fetched  Kind = "fetched"  // a fetch has told it the Ends; Messages has the last one of each partition
	Stopped  Kind = "stopped"  // reading, or Wait, has ended with the Gap
	Accepted Kind = "accepted" // reading has gone on past the Gap

	// These follow their Fault. Nothing is sent between a cut and its event.
	Deleted   Kind = "deleted"   // the partitions now begin at Offsets
	Truncated Kind = "truncated" // the partitions have lost Messages, from Offsets to Ends
	Purged    Kind = "purged"    // the same, with all that the topic had
	Remade    Kind = "remade"    // the same, with the topic itself
	Added     Kind = "added"     // the partitions in Offsets are new

	// From outbox to inbox. A producer records only the outcomes of its transactions.
	Parked         Kind = "parked"          // the inbox has listed the message as parked, for the reason in Text
	Held           Kind = "held"            // and these behind it; or a pipe of Group retries the message
	Fenced         Kind = "fenced"          // a compare-and-set has failed
	Unfenced       Kind = "unfenced"        // one was taken out
	CommitLost     Kind = "commit lost"     // a connection was cut in place of the reply to a commit
	DatabaseKilled Kind = "database killed" // and it has recovered

	// Durable waits. The outcome of a transaction that starts some is Atomic, unlike that of a reply.
	Committing     Kind = "committing"      // the waits in Messages are started, and their commit comes next
	DeadlineSet    Kind = "deadline set"    // Wait's new deadline is committed
	ParkedDeadline Kind = "parked deadline" // the inbox has listed a deadline of Wait's order as parked
	AllDown        Kind = "all down"        // every replica is dead
	Restarting     Kind = "restarting"      // and has been until now

	Fault   Kind = "fault"
	Crashed Kind = "crashed" // a client has ended unasked, or hasn't when asked
	Torn    Kind = "torn"    // a kill cut a record short
)

// An Event is one line of the history.
type Event struct {
	Kind     Kind            `json:"kind"`
	At       int64           `json:"at"` // Unix milliseconds, to find the place in a log
	Client   string          `json:"client,omitempty"`
	Messages []Entry         `json:"messages,omitempty"`
	Atomic   bool            `json:"atomic,omitempty"` // the Send is a transaction
	Window   int64           `json:"window,omitempty"`
	Group    string          `json:"group,omitempty"`
	Offsets  map[int32]int64 `json:"offsets,omitempty"`
	Ends     map[int32]int64 `json:"ends,omitempty"`
	Gap      Range           `json:"gap,omitzero"`
	Wait     ID              `json:"wait,omitempty"` // the message awaited
	Text     string          `json:"text,omitempty"`
}

// ClientName is what one start of a client records its events under.
func ClientName(name string, writer int) string { return fmt.Sprint(name, "#", writer) }

// Name is that of the event's client, which is the same after a restart.
func (e Event) Name() string {
	name, _, _ := strings.Cut(e.Client, "#")
	return name
}

// Writer is which start of a client has recorded the event, or 0.
func (e Event) Writer() int {
	writer, _ := strconv.Atoi(strings.TrimPrefix(e.Client, e.Name()+"#"))
	return writer
}

// A Range is a partition's offsets from From to To-1.
type Range struct {
	Partition int32 `json:"p"`
	From      int64 `json:"from"`
	To        int64 `json:"to"`
}

func (r Range) String() string { return fmt.Sprintf("%d@%d to %d", r.Partition, r.From, r.To-1) }

// A Recorder appends one client's events. It is safe for concurrent use.
type Recorder struct {
	file   *os.File
	client string
}

// NewRecorder creates the file if it is missing.
func NewRecorder(path, client string) (*Recorder, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	return &Recorder{file, client}, err
}

// Record panics if it can't write: to go on would falsify the history.
func (r *Recorder) Record(e Event) {
	e.Client, e.At = r.client, time.Now().UnixMilli()
	line, err := json.Marshal(e)
	if err == nil {
		// The first newline ends what a killed process may have left unfinished.
		_, err = r.file.Write(append(append([]byte{'\n'}, line...), '\n'))
	}
	if err != nil {
		log.Panic(err)
	}
}

// Close closes the file.
func (r *Recorder) Close() error { return r.file.Close() }

// A Reader follows a history as it grows.
type Reader struct {
	source  *bufio.Reader
	partial []byte
	err     error
}

// NewReader starts where source stands.
func NewReader(source io.Reader) *Reader { return &Reader{source: bufio.NewReaderSize(source, 1<<16)} }

// Events yields what has been written since the last call. To pass over the
// kinds in skip costs far less than to decode them.
func (r *Reader) Events(skip ...Kind) iter.Seq[Event] {
	var prefixes [][]byte
	for _, kind := range skip {
		prefixes = append(prefixes, fmt.Appendf(nil, `{"kind":%q`, kind))
	}
	return func(yield func(Event) bool) {
		for {
			piece, err := r.source.ReadBytes('\n')
			r.partial = append(r.partial, piece...)
			if err != nil {
				if !errors.Is(err, io.EOF) {
					r.err = err
				}
				return
			}
			line := r.partial
			r.partial = r.partial[:0]
			if len(line) == 1 || slices.ContainsFunc(prefixes, func(prefix []byte) bool { return bytes.HasPrefix(line, prefix) }) {
				continue
			}
			var e Event
			if json.Unmarshal(line, &e) != nil {
				e = Event{Kind: Torn}
			}
			if !yield(e) {
				return
			}
		}
	}
}

// Err returns the failure that has cut Events short, if any.
func (r *Reader) Err() error { return r.err }
