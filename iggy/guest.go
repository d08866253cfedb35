package iggy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
	"github.com/waybill-go/waybill/internal/wait"
)

// answerPoll is how often a commit from outside looks for a lock holder's answer.
const answerPoll = 50 * time.Millisecond

// requireIdle fails with ErrGroupActive if the group has a reader on the topic.
func (b *Broker) requireIdle(ctx context.Context, who transport.Consumer, topic string) error {
	var w watch
	for {
		idle := false
		err := b.pool.Do(ctx, func(conn transport.Conn) (err error) {
			if tcp, ok := conn.(*transport.TCP); ok && who.Group {
				shares, _, err := tcp.Members(ctx, topic, who.Name)
				idle, w.answered = len(shares) == 0, len(shares) > 0
				return err
			}
			book := newLedger(conn, who, topic)
			if err := w.look(ctx, book, ""); err != nil {
				return err
			}
			if idle = len(book.holders()) == 0; idle {
				return book.clearKnocks(ctx, "")
			}
			return nil
		})
		switch {
		case err != nil || idle:
			return err
		case w.answered:
			return broker.ErrGroupActive
		}
		if err := wait.Sleep(ctx, answerPoll); err != nil {
			return fmt.Errorf("the group's last reader hasn't closed, and doesn't answer: %w", err)
		}
	}
}

// A guest stores offsets from outside a group. The server takes a Balanced
// group's offsets from members alone, so it joins, on a connection of its own.
type guest struct {
	server *transport.Server
	conn   *transport.TCP
	group  string
	joined []string
}

func (g *guest) store(ctx context.Context, book *ledger, offsets map[int32]int64) (err error) {
	if book.who.Group && len(offsets) > 0 {
		if g.conn == nil {
			if g.conn, err = transport.DialTCP(ctx, g.server); err != nil {
				return err
			}
		}
		if err := g.conn.Join(ctx, book.topic, book.who.Name); err != nil {
			return err
		}
		g.group, g.joined, book.conn = book.who.Name, append(g.joined, book.topic), g.conn
	}
	for id, next := range offsets {
		switch err := book.set(ctx, id, next); {
		case errors.Is(err, transport.ErrNotOwner):
			return broker.ErrGroupActive // someone has joined meanwhile
		case err != nil:
			return fmt.Errorf("%s: %w", book.partition(id), err)
		}
	}
	return nil
}

func (g *guest) leave(ctx context.Context) {
	if g.conn == nil {
		return
	}
	for _, topic := range g.joined {
		_ = g.conn.Leave(ctx, topic, g.group) // closing leaves too
	}
	g.conn.Close()
}
