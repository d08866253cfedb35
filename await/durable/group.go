package durable

import (
	"context"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// join notes the group and its topics in the tables. That comes before any Start, so that
// in a rolling deploy the older replicas know of a new topic before it has a reply.
func (w *Waits) join(ctx context.Context) error {
	if w.cfg.Group == "" {
		return nil
	}
	if err := w.claimTables(ctx); err != nil {
		return err
	}
	var all map[int64]progress
	err := w.store.Read(ctx, func(tx sqlstore.Tx) (err error) {
		all, err = w.rows.readProgress(tx)
		return err
	})
	for _, topic := range w.topics() {
		source := sourceOf(broker.Partition{Topic: topic})
		if _, known := all[source]; !known && err == nil {
			err = w.store.Write(ctx, func(tx sqlstore.Tx) error { return tx.Exec(w.rows.addProgress, source, topic) })
		}
	}
	return err
}

// claimTables refuses a second group, whose watermarks would time out the waits of the first.
func (w *Waits) claimTables(ctx context.Context) error {
	var owner string
	read := func(tx sqlstore.Tx) error {
		return tx.QueryRow(w.store.Statement(`SELECT consumer_group FROM ` + w.tables.state)).Scan(&owner)
	}
	err := w.store.Read(ctx, read)
	if err == nil && owner == "" {
		err = w.store.Write(ctx, func(tx sqlstore.Tx) error {
			if err := tx.Exec(w.store.Statement(`UPDATE `+w.tables.state+` SET consumer_group = ? WHERE consumer_group = ''`), w.cfg.Group); err != nil {
				return err
			}
			return read(tx)
		})
	}
	if err == nil && owner != w.cfg.Group {
		err = fmt.Errorf("the tables belong to group %q; give group %q a Table of its own", owner, w.cfg.Group)
	}
	return err
}

// checkTopic fails for a topic that other replicas read, and this one doesn't.
func (w *Waits) checkTopic(topic string) error {
	if w.keys[topic] != nil || slices.Contains(w.cfg.RetiredTopics, topic) {
		return nil
	}
	return fmt.Errorf("the group has topic %q, and this replica lacks it; put it in Config.Topics, or in RetiredTopics", topic)
}

func (w *Waits) checkTopics(all map[int64]progress) error {
	for _, p := range all {
		if err := w.checkTopic(p.topic); err != nil {
			return err
		}
	}
	return nil
}
