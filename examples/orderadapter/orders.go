package main

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/telemetry"
)

var (
	errInvalid  = errors.New("invalid order")
	errConflict = errors.New("a different order has this number")
)

var orderNumber = regexp.MustCompile(`^[\pL\pN][\pL\pN._/-]{0,63}$`)

// An order is a row of the table, and what the API shows of it.
type order struct {
	No string `json:"orderNo"`
	outcome
	document []byte
}

// An outcome is how an order stands. The matcher's payload is one.
type outcome struct {
	State    string `json:"state"`
	ShipDate string `json:"shipDate,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// The States of an order that the warehouse hasn't answered, before and after its deadline.
const (
	awaiting  = "awaiting"
	escalated = "escalated"
)

// orders takes new orders, and follows each to its answer.
type orders struct {
	db                  *store
	tel                 *telemetry.Telemetry
	sender, escalations *sender.Sender
	answer              *durable.Definition
	deadline            time.Duration
}

func newOrders(b broker.Broker, cfg config, db *store, matcher matchers.Matcher, tel *telemetry.Telemetry) (o *orders, err error) {
	o = &orders{db: db, tel: tel, deadline: cfg.deadline}
	o.answer = db.waits.Define("answer", durable.Kind{Matcher: tel.Matcher("answer", matcher), OnReply: o.record, OnTimeout: o.escalate})
	if o.sender, err = sender.New(b, sender.Config{Topic: cfg.orderTopic, KeyXPath: "/Order/@OrderNo", Transactional: true, Tracer: tel}); err != nil {
		return nil, err
	}
	o.escalations, err = sender.New(b, sender.Config{Topic: cfg.escalationTopic, Transactional: true, Tracer: tel})
	return o, err
}

// place stores and sends an order, once. For a repeat it returns the order as it stands.
func (o *orders) place(ctx context.Context, document []byte) (_ order, isNew bool, err error) {
	key, err := o.sender.Key(sender.Message{Value: document})
	if err != nil {
		return order{}, false, fmt.Errorf("%w: %w", errInvalid, err)
	}
	if !orderNumber.Match(key) {
		return order{}, false, fmt.Errorf("%w: it needs /Order/@OrderNo: a letter or digit, then up to 63 of those or . _ / -", errInvalid)
	}
	placed := order{string(key), outcome{State: awaiting}, document}
	// The row, the message and the wait are committed together.
	err = o.db.transact(ctx, func(tx *sql.Tx) (err error) {
		if isNew, err = insert(ctx, tx, placed); err != nil || !isNew {
			return err
		}
		if err := o.sender.SendIn(ctx, o.db.outbox.In(tx), sender.Message{Key: key, Value: document}); err != nil {
			return err
		}
		return o.answer.Start(ctx, tx, durable.Wait{Key: placed.No, Args: placed.No, Deadline: time.Now().Add(o.deadline)})
	})
	if err != nil || isNew {
		return placed, isNew, err
	}
	first, err := o.db.get(ctx, placed.No)
	if err == nil && !bytes.Equal(first.document, document) {
		err = errConflict
	}
	return first, false, err
}
