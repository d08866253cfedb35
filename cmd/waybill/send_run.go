package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/jsonline"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/sender"
)

// A sendRun is one run of "waybill send". It has a Sender for each topic that the input names.
type sendRun struct {
	*app
	cmd      *sendCmd
	settings sendSettings
	broker   broker.Broker
	senders  map[string]*sender.Sender
	// onResult learns each of sendEach's results while a failed message's key is still stopped.
	onResult func(sender.Receipt, error)
}

// senderFor returns the topic's sender, and on first use creates the topic if asked to.
func (s *sendRun) senderFor(topic string) (*sender.Sender, error) {
	if known := s.senders[topic]; known != nil {
		return known, nil
	}
	if topic == "" {
		return nil, errors.New("the row has no topic: give --topic")
	}
	if s.cmd.Create {
		if err := s.createTopic(s.broker, topic, s.cmd.Partitions); err != nil {
			return nil, err
		}
	}
	cfg := s.settings.sender
	cfg.Topic = topic
	if !s.settings.transactional {
		cfg.Middleware = []sender.Middleware{s.watchResults}
	}
	created, err := sender.New(s.broker, cfg)
	s.senders[topic] = created
	return created, err
}

// watchResults is the middleware that calls s.onResult.
func (s *sendRun) watchResults(next sender.SendFunc) sender.SendFunc {
	return func(ctx context.Context, m sender.Outgoing) error {
		m.OnResult(s.onResult)
		return next(ctx, m)
	}
}

// An origin is where in the input a message was.
type origin struct {
	File string
	Line int
}

func (o origin) String() string {
	if o.Line == 0 {
		return displayName(o.File)
	}
	return fmt.Sprintf("%s: line %d", displayName(o.File), o.Line)
}

// appendReceipt adds the line for a message that came from o.
func (o origin) appendReceipt(out *bytes.Buffer, r sender.Receipt) {
	jsonline.AppendObject(out, func(line *jsonline.Encoder) {
		writeReceipt(line, r)
		line.Text("file", o.File)
		if o.Line > 0 {
			line.Number("line", int64(o.Line))
		}
	})
}

// A pendingReceipt is a queued message whose result is yet to be printed. They are printed in the input's order.
type pendingReceipt struct {
	origin
	result chan sender.Result
}

// sendEach sends until the input ends or a message fails. Each message that was
// sent gets a receipt on standard output, or its outcome in the error.
func (s *sendRun) sendEach() error {
	sending, stop := context.WithCancel(s.ctx)
	defer stop()
	s.onResult = func(_ sender.Receipt, err error) {
		if err != nil {
			stop()
		}
	}
	reading := *s.app
	reading.ctx = sending

	const maxPending = 50_000
	pending, printed := make(chan pendingReceipt, maxPending), make(chan struct{}, 1)
	reported := make(chan error, 1)
	go func() { reported <- s.printReceipts(pending, printed, stop) }()

	var last origin
	err := s.cmd.eachMessage(&reading, &s.settings.sender, func(it inputMessage) error {
		to, err := s.senderFor(it.topic)
		if err != nil {
			return err
		}
		result := make(chan sender.Result, 1)
		err = to.SendAsync(sending, it.Message, func(r sender.Receipt, err error) { result <- sender.Result{Receipt: r, Err: err} })
		if err != nil {
			return fmt.Errorf("%w (%s)", err, broker.NotStored)
		}
		last = origin{it.file, it.line}
		pending <- pendingReceipt{last, result}
		if !s.settings.async {
			<-printed
		}
		return nil
	})
	close(pending)
	failure := <-reported
	if errors.Is(err, context.Canceled) && last.File != "" {
		err = fmt.Errorf("stopped: what follows %s was not sent", last)
	}
	return errors.Join(failure, err)
}

// printReceipts prints each receipt, and calls stop at the first failure or time-out.
// Without --async it signals printed after each message.
func (s *sendRun) printReceipts(pending <-chan pendingReceipt, printed chan<- struct{}, stop func()) error {
	count, stopProgress := s.progress(true)
	defer stopProgress()
	// After an interrupt or a time-out, the remaining receipts are awaited only briefly.
	waiting, giveUp := wait.Outlast(s.ctx, cleanUpTimeout)
	defer giveUp()
	var (
		out      bytes.Buffer
		failures failures
	)
	flush := func() {
		if _, err := out.WriteTo(s.stdout); err != nil {
			out.Reset()
			failures.output = err
			stop()
		}
	}
	for next := range pending {
		var r sender.Result
		select {
		case r = <-next.result:
		default:
			flush()
			r = s.awaitResult(waiting, next)
			if errors.Is(r.Err, context.DeadlineExceeded) {
				giveUp()
			}
		}
		if r.Err == nil {
			next.appendReceipt(&out, r.Receipt)
			count.Add(1)
		} else {
			failures.add(next.origin, s.withHint(r.Err))
			stop()
		}
		if len(pending) == 0 || out.Len() > 64<<10 {
			flush()
		}
		if !s.settings.async {
			printed <- struct{}{}
		}
	}
	return failures.err()
}

func (s *sendRun) awaitResult(ctx context.Context, next pendingReceipt) sender.Result {
	ctx, cancel := context.WithTimeout(ctx, s.cmd.Timeout)
	defer cancel()
	r, err := wait.For(ctx, next.result)
	if err != nil {
		r.Err = fmt.Errorf("%w: no receipt in time: %w", broker.ErrOutcomeUnknown, err)
	}
	return r
}

// withHint adds to err the flag that would avoid it.
func (s *sendRun) withHint(err error) error {
	if errors.Is(err, broker.ErrUnknownTopic) && !s.cmd.Create {
		return fmt.Errorf("%w (--create makes it)", err)
	}
	return err
}
