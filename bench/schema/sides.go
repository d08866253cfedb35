package main

import (
	"bytes"
	"context"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
)

// each is a side that does step for each order of the batch.
func each(name string, step func(i int) error) ratio.Side {
	return ratio.Loop(name, batch, func() error {
		for i := range batch {
			if err := step(i); err != nil {
				return fmt.Errorf("order %d: %w", i, err)
			}
		}
		return nil
	})
}

// eachResolved is each for Waybill, whose readers look up the schema of every message.
func (t *topic) eachResolved(step func(i int, m *broker.Message) error) ratio.Side {
	return each("waybill", func(i int) error {
		if err := t.registry.Resolve(context.Background(), &t.messages[i]); err != nil {
			return err
		}
		return step(i, &t.messages[i])
	})
}

// match does what a consumer does with a batch and a matcher.
func (t *topic) match(field string) ratio.Side {
	ctx, matcher := context.Background(), rig.Must(matchers.JSONPath(field, orderNo(wanted)))
	return ratio.Loop("waybill", batch, func() error {
		for i := range t.messages {
			if err := t.registry.Resolve(ctx, &t.messages[i]); err != nil {
				return err
			}
		}
		hits, err := matcher.Match(ctx, matchers.Request{Messages: t.messages})
		if err == nil && (len(hits) != 1 || hits[0].Index != wanted || hits[0].Err != nil) {
			return fmt.Errorf("the hits are %v", hits)
		}
		return err
	})
}

// checkDecoded compares the last field and the number of lines.
func (t *topic) checkDecoded(i int, err error, orderRef string, lines int) error {
	if err == nil && (orderRef != t.orders[i].OrderRef || lines != len(t.orders[i].Lines)) {
		return fmt.Errorf("got %q with %d lines", orderRef, lines)
	}
	return err
}

// checkJSON reads only the end of most orders, since parsing would take as long as the work.
func (t *topic) checkJSON(i int, text []byte, err error) error {
	switch {
	case err != nil:
		return err
	case i == wanted:
		return t.checkDecoded(i, nil, gjson.GetBytes(text, "order_ref").Str, int(gjson.GetBytes(text, "lines.#").Int()))
	case !bytes.HasSuffix(text, []byte("}")):
		return fmt.Errorf("got %s", text)
	}
	return nil
}

// checkEncoded compares what follows the frame, if there is one.
func (t *topic) checkEncoded(i int, stored []byte, err error) error {
	if err == nil && !bytes.HasSuffix(stored, t.data(i)) {
		return fmt.Errorf("got %q", stored)
	}
	return err
}

func (t *topic) toJSON() ratio.Side {
	return t.eachResolved(func(i int, m *broker.Message) error {
		text, err := m.JSON()
		return t.checkJSON(i, text, err)
	})
}

func (t *topic) fromJSON() ratio.Side {
	return each("waybill", func(i int) error {
		stored, err := t.encoder.Encode(context.Background(), t.name, t.texts[i])
		return t.checkEncoded(i, stored, err)
	})
}

func (t *topic) fromGo(object func(i int) any) ratio.Side {
	return each("waybill", func(i int) error {
		stored, _, err := t.encoder.EncodeObject(context.Background(), t.name, object(i))
		return t.checkEncoded(i, stored, err)
	})
}
