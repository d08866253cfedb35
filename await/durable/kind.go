package durable

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/matchers"
)

// A Kind says what ends a wait, and what happens then. Its functions are inbox handlers: what they
// do in tx takes effect once, but they can be called again. One that keeps failing is parked.
//
// A wait that a function starts with the function's own context begins at that reply or deadline
// in the log. So a chain of waits misses nothing when it runs behind.
type Kind struct {
	// Topics are those of Config.Topics on which a reply can come. Default all.
	Topics []string
	// Matcher picks the reply among the messages with the wait's key. Without one, it is the first.
	Matcher matchers.Matcher

	// OnReply is called with the reply that ends a wait.
	OnReply func(ctx context.Context, tx *sql.Tx, reply Reply) error
	// OnReplies can take the place of OnReply, to save round trips. Each key occurs once in a call.
	OnReplies func(ctx context.Context, tx *sql.Tx, replies []Reply) error
	// OnTimeout is called when a deadline ends a wait. Without it, waits can have no deadline.
	OnTimeout func(ctx context.Context, tx *sql.Tx, wait Row) error
	// OnLate, if set, is called with a reply to a wait that has ended, unless it ends another.
	OnLate func(ctx context.Context, tx *sql.Tx, reply Reply, ended Outcome) error
}

// A Row is a wait as it is stored.
type Row struct {
	Kind, Key string
	// Args is nil if the wait has none.
	Args    json.RawMessage
	Started time.Time
	// Deadline is zero if the wait has none.
	Deadline time.Time
}

// A Reply is a message that has matched a wait. Its bytes must not be changed.
type Reply struct {
	broker.Message
	// Payload is what the matcher has handed over, or nil.
	Payload []byte
	Wait    Row
}

// An Outcome is how a wait has ended.
type Outcome int

// The outcomes. Their numbers are stored.
const (
	Replied Outcome = iota + 1
	TimedOut
	Cancelled
)

// setAside is no end. A row with it says that a wait has seen a message that was then parked.
const setAside Outcome = 0

// String returns "replied", "timed out" or "cancelled".
func (o Outcome) String() string {
	if o < Replied || o > Cancelled {
		return "outcome " + strconv.Itoa(int(o))
	}
	return [...]string{"replied", "timed out", "cancelled"}[o-Replied]
}

// A Definition starts and changes the waits of one kind.
type Definition struct {
	waits *Waits
	name  string
	kind  Kind
	err   atomic.Pointer[error] // what is wrong with it

	ended [Cancelled + 1]atomic.Int64 // by outcome
	late  atomic.Int64
}

const maxNameBytes = 128

// Define adds a kind of wait. Rows have its name, so that must stay the same from one version of
// a program to the next. If the definition is wrong, Start and Run say why.
//
// A replica that lacks a kind leaves the keys that have such a wait, and their messages, to one that has it.
func (w *Waits) Define(name string, kind Kind) *Definition {
	kind.Topics = slices.Compact(slices.Sorted(slices.Values(kind.Topics)))
	if len(kind.Topics) == 0 {
		kind.Topics = w.topics()
	}
	d := &Definition{waits: w, name: name, kind: kind}
	d.reject(d.check())

	w.defining.Lock()
	defer w.defining.Unlock()
	kinds := maps.Clone(w.defined())
	if first, taken := kinds[name]; taken {
		first.reject(errors.New("it is defined twice"))
		return first
	}
	kinds[name] = d
	w.kinds.Store(&kinds)
	return d
}

func (d *Definition) check() error {
	switch {
	case d.name == "" || len(d.name) > maxNameBytes || !sqlstore.IsValidText(d.name):
		return fmt.Errorf("a name needs 1 to %d bytes of UTF-8, without NUL", maxNameBytes)
	case (d.kind.OnReply == nil) == (d.kind.OnReplies == nil):
		return errors.New("it needs either OnReply or OnReplies")
	}
	for _, topic := range d.kind.Topics {
		if d.waits.keys[topic] == nil {
			return fmt.Errorf("topic %q isn't in Config.Topics", topic)
		}
	}
	return nil
}

func (d *Definition) reject(err error) {
	if err != nil {
		d.err.Store(new(fmt.Errorf("kind %q: %w", d.name, err)))
	}
}

func (d *Definition) problem() error {
	if err := d.err.Load(); err != nil {
		return *err
	}
	return nil
}

// defined returns the kinds by name. The map never changes.
func (w *Waits) defined() map[string]*Definition { return *w.kinds.Load() }

// definition returns nil for a kind that this replica can't serve.
func (w *Waits) definition(name string) *Definition {
	if d := w.defined()[name]; d != nil && d.problem() == nil {
		return d
	}
	return nil
}

func (w *Waits) topics() []string { return slices.Sorted(maps.Keys(w.keys)) }
