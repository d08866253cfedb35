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

// A shipment is one run of send.
type shipment struct {
	*app
	cmd       *sendCmd
	plan      plan
	broker    broker.Broker
	senders   map[string]*sender.Sender
	onFailure func() // may be nil
}

// senderFor returns the topic's sender, and on first use creates the topic if asked to.
func (s *shipment) senderFor(topic string) (*sender.Sender, error) {
	if known := s.senders[topic]; known != nil {
		return known, nil
	}
	if topic == "" {
		return nil, errors.New("the row has no topic: give --topic")
	}
	if s.cmd.Create {
		_, err := request(s.ctx, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, broker.CreateTopic(ctx, s.broker, broker.Topic{Name: topic, Partitions: s.cmd.Partitions})
		})
		if err != nil {
			return nil, err
		}
	}
	cfg := s.plan.sender
	cfg.Topic = topic
	cfg.Tracer = onResult(func(_ sender.Receipt, err error) {
		if err != nil && s.onFailure != nil {
			s.onFailure()
		}
	})
	created, err := sender.New(s.broker, cfg)
	s.senders[topic] = created
	return created, err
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
		if line.Text("file", o.File); o.Line > 0 {
			line.Number("line", int64(o.Line))
		}
	})
}

func writeReceipt(line *jsonline.Encoder, r sender.Receipt) {
	line.Place(r.Topic, r.Partition, r.Offset, r.Time)
	line.Bytes("key", r.Key)
}

// A slip is a sent message's place in the output, which follows the input's order.
type slip struct {
	origin
	result chan sender.Result
}

// onResult hears of each result ahead of its callback, and so of a failure while its key is still stopped.
type onResult func(sender.Receipt, error)

func (f onResult) StartSend(_ context.Context, _ string, headers []broker.Header) ([]broker.Header, func(sender.Receipt, error)) {
	return headers, f
}

// oneByOne sends until the input ends or a message fails. Each message that was
// sent gets a receipt on standard output, or its outcome in the error.
func (s *shipment) oneByOne() error {
	sending, stop := context.WithCancel(s.ctx)
	defer stop()
	reading := *s.app
	reading.ctx, s.onFailure = sending, stop

	const window = 50_000
	slips, printed := make(chan slip, window), make(chan struct{}, 1)
	reported := make(chan error, 1)
	go func() { reported <- s.report(slips, printed, stop) }()

	var last origin
	err := s.cmd.eachMessage(&reading, &s.plan.sender, func(it inputMessage) error {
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
		if slips <- (slip{last, result}); !s.plan.async {
			<-printed
		}
		return nil
	})
	close(slips)
	failure := <-reported
	if errors.Is(err, context.Canceled) && last.File != "" {
		err = fmt.Errorf("stopped: what follows %s was not sent", last)
	}
	return errors.Join(failure, err)
}

// report prints the receipts, and calls stop at the first failure.
func (s *shipment) report(slips <-chan slip, printed chan<- struct{}, stop func()) error {
	count, stopProgress := s.progress(true)
	defer stopProgress()
	// After an interrupt or a time-out, the receipts still due get a moment, and no more.
	patience, giveUp := wait.Outlast(s.ctx, cleanUpTimeout)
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
	for next := range slips {
		var r sender.Result
		select {
		case r = <-next.result:
		default:
			flush()
			if r = s.awaitResult(patience, next); errors.Is(r.Err, context.DeadlineExceeded) {
				giveUp()
			}
		}
		if r.Err == nil {
			next.appendReceipt(&out, r.Receipt)
			count.Add(1)
		} else {
			failures.add(next.origin, s.hint(r.Err))
			stop()
		}
		if len(slips) == 0 || out.Len() > 64<<10 {
			flush()
		}
		if !s.plan.async {
			printed <- struct{}{}
		}
	}
	return failures.err()
}

func (s *shipment) awaitResult(ctx context.Context, next slip) sender.Result {
	ctx, cancel := context.WithTimeout(ctx, s.cmd.Timeout)
	defer cancel()
	r, err := wait.For(ctx, next.result)
	if err != nil {
		r.Err = fmt.Errorf("%w: no receipt in time: %w", broker.ErrOutcomeUnknown, err)
	}
	return r
}

func (s *shipment) hint(err error) error {
	if errors.Is(err, broker.ErrUnknownTopic) && !s.cmd.Create {
		return fmt.Errorf("%w (--create makes it)", err)
	}
	return err
}
