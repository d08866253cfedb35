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

// A groupStore reads and writes what one group keeps on one topic: offsets, notes and locks.
//
// Iggy stores only an offset for a group. Everything else is in marks, which are empty consumer groups
// whose names hold the data. docs/iggy.md specifies those names. A groupStore lists the marks once and
// then answers from that list, so each operation makes a new one.
type groupStore struct {
	conn     transport.Conn
	consumer transport.Consumer
	topic    string

	groupNames []string
	loaded     bool
}

// consumerFor returns the Iggy consumer that stands for a group.
func (b *Broker) consumerFor(group string) (transport.Consumer, error) {
	if group == "" || len(group) > maxGroupBytes {
		return transport.Consumer{}, fmt.Errorf("the group name has %d bytes, want 1 to %d", len(group), maxGroupBytes)
	}
	return transport.Consumer{Name: group, Group: b.cfg.Groups == Balanced}, nil
}

func newGroupStore(conn transport.Conn, consumer transport.Consumer, topic string) *groupStore {
	return &groupStore{conn: conn, consumer: consumer, topic: topic}
}

func (g *groupStore) partition(id int32) broker.Partition {
	return broker.Partition{Topic: g.topic, ID: id}
}

func (g *groupStore) kind() Groups {
	if g.consumer.Group {
		return Balanced
	}
	return Single
}

// markPrefix returns how the names of this group's marks of one format begin. It has a hash of the
// group's name, because 255 bytes are too few for both that name and a note.
func (g *groupStore) markPrefix(format string) string {
	hash := sha256.Sum256([]byte(string(g.kind()) + "." + g.consumer.Name))
	return fmt.Sprintf("%s.%x.", format, hash[:16])
}

// loadMarks lists the topic's consumer groups, unless that has been done.
func (g *groupStore) loadMarks(ctx context.Context) (err error) {
	if !g.loaded {
		g.groupNames, err = g.conn.Groups(ctx, g.topic)
		g.loaded = err == nil
	}
	return err
}

// marks returns the text after the prefix of each loaded mark of a format, sorted.
func (g *groupStore) marks(format string) []string {
	return cutPrefixes(g.groupNames, g.markPrefix(format))
}

func (g *groupStore) addMark(ctx context.Context, format, text string) error {
	name := g.markPrefix(format) + text
	err := g.conn.CreateGroup(ctx, g.topic, name)
	if err == nil {
		g.groupNames = append(g.groupNames, name)
	}
	return err
}

func (g *groupStore) removeMark(ctx context.Context, format, text string) error {
	name := g.markPrefix(format) + text
	err := g.conn.DeleteGroup(ctx, g.topic, name)
	if err == nil {
		g.groupNames = slices.DeleteFunc(g.groupNames, func(group string) bool { return group == name })
	}
	return err
}

// cutPrefixes returns the rest of each name that begins with prefix, sorted.
func cutPrefixes(names []string, prefix string) (rests []string) {
	for _, name := range names {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			rests = append(rests, rest)
		}
	}
	slices.Sort(rests)
	return rests
}
