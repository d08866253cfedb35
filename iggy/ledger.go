package iggy

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
)

const maxGroupBytes = 200

// A ledger reads and writes what one group keeps on one topic.
//
// Iggy stores a bare offset for a group. All else is in marks: empty consumer groups,
// whose names docs/iggy.md specifies. A ledger lists them once, so it serves one operation.
type ledger struct {
	conn  transport.Conn
	who   transport.Consumer
	topic string

	groups []string
	listed bool
}

func (b *Broker) consumer(group string) (transport.Consumer, error) {
	if group == "" || len(group) > maxGroupBytes {
		return transport.Consumer{}, fmt.Errorf("the group name has %d bytes, want 1 to %d", len(group), maxGroupBytes)
	}
	return transport.Consumer{Name: group, Group: b.cfg.Groups == Balanced}, nil
}

func newLedger(conn transport.Conn, who transport.Consumer, topic string) *ledger {
	return &ledger{conn: conn, who: who, topic: topic}
}

func (l *ledger) partition(id int32) broker.Partition {
	return broker.Partition{Topic: l.topic, ID: id}
}

func (l *ledger) kind() Groups {
	if l.who.Group {
		return Balanced
	}
	return Single
}

// prefix begins the names of the group's marks of one format. It has the group's
// hash, since a name of 255 bytes has no room for both a group's name and a note.
func (l *ledger) prefix(format string) string {
	hash := sha256.Sum256([]byte(string(l.kind()) + "." + l.who.Name))
	return fmt.Sprintf("%s.%x.", format, hash[:16])
}

// list reads the marks, unless it has.
func (l *ledger) list(ctx context.Context) (err error) {
	if !l.listed {
		l.groups, err = l.conn.Groups(ctx, l.topic)
		l.listed = err == nil
	}
	return err
}

// marks returns, in order, what follows the prefix in each listed mark of a format.
func (l *ledger) marks(format string) []string { return withPrefix(l.groups, l.prefix(format)) }

func (l *ledger) add(ctx context.Context, format, text string) error {
	name := l.prefix(format) + text
	err := l.conn.CreateGroup(ctx, l.topic, name)
	if err == nil {
		l.groups = append(l.groups, name)
	}
	return err
}

func (l *ledger) remove(ctx context.Context, format, text string) error {
	name := l.prefix(format) + text
	err := l.conn.DeleteGroup(ctx, l.topic, name)
	if err == nil {
		l.groups = slices.DeleteFunc(l.groups, func(group string) bool { return group == name })
	}
	return err
}

func withPrefix(names []string, prefix string) (rests []string) {
	for _, name := range names {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			rests = append(rests, rest)
		}
	}
	slices.Sort(rests)
	return rests
}
