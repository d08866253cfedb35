package await

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/internal/fetcher"
	"github.com/waybill-go/waybill/internal/wait"
)

const (
	// scanStep is how many messages are looked up under one hold of the lock.
	scanStep = 256
	// closeTimeout bounds the reader's goodbye.
	closeTimeout = time.Second
)

// A scanner is the goroutine that reads. Only it moves the positions.
type scanner struct {
	hub          *Hub
	broker       broker.Broker
	sub          broker.Subscription
	maxIdleSleep time.Duration
	acceptGap    bool
	extract      extractor
	log          *slog.Logger

	fetcher *fetcher.Fetcher // nil between a move back and the next subscribe
	// pass has the ends to reach before more cursors are taken up. Otherwise a
	// stream of them would move the reader back for ever, and no wait would end.
	pass broker.Offsets

	keys    [scanStep][]byte
	scratch [scanStep][]byte
	awaited []int
	due     []*Waiter
}

func newScanner(ctx context.Context, h *Hub, b broker.Broker, cfg Config) (s *scanner, err error) {
	switch {
	case (len(cfg.Topics) == 0) == (cfg.Pattern == ""):
		return nil, errors.New("name either topics or a pattern")
	case min(cfg.PollTimeout, cfg.MaxIdleSleep) < 0 || cfg.MaxBufferedBytes < 0:
		return nil, errors.New("a limit or duration is negative")
	case cfg.Key == nil:
		cfg.Key = ByKey()
	}
	s = &scanner{hub: h, broker: b, maxIdleSleep: cfg.MaxIdleSleep, acceptGap: cfg.AcceptGap, log: cmp.Or(cfg.Logger, slog.Default())}
	s.sub = broker.Subscription{Topics: slices.Clone(cfg.Topics), MaxWait: cfg.PollTimeout, MaxBufferedBytes: cfg.MaxBufferedBytes}
	if s.sub.Pattern, err = fetcher.CompilePattern(cfg.Pattern); err != nil {
		return nil, err
	}
	if s.extract, err = cfg.Key.compile(); err != nil {
		return nil, err
	}
	bounds, err := discovery.Bounds(ctx, b, s.sub)
	if err != nil {
		return nil, err
	}
	ends := broker.Offsets{}
	for p := range bounds {
		ends[p] = bounds[p].End
	}
	starts, err := checkpoint.Within(ctx, b, bounds, ends)
	if err != nil {
		return nil, err
	}
	for p, at := range starts {
		slot := h.positions.slot(p)
		h.positions.next.set(slot, at.Offset)
		h.positions.reach(slot, at.Offset)
		h.positions.logs.set(slot, at.Log)
	}
	if missing := discovery.Missing(s.sub, bounds); len(missing) > 0 {
		s.log.Warn("waiting for topics that don't exist yet", "topics", missing)
	}
	return s, s.subscribe(ctx)
}

// run returns why the hub can't go on.
func (s *scanner) run() error {
	h := s.hub
	for h.life.Err() == nil {
		err := s.step()
		if errors.Is(err, broker.ErrUnavailable) {
			h.monitor.RecordError(err)
			s.setOutage(err)
			err = wait.Sleep(h.life, 250*time.Millisecond)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) step() error {
	h := s.hub
	if len(s.pass) == 0 {
		if err := s.takeUpResumed(); err != nil {
			return err
		}
	}
	if s.fetcher == nil {
		if err := s.subscribe(h.life); err != nil {
			return err
		}
	}

	ctx, interrupt := context.WithCancel(h.life)
	defer interrupt()
	if len(s.pass) == 0 {
		h.mu.Lock()
		if h.interrupt = interrupt; len(h.resuming) > 0 {
			interrupt()
		}
		h.mu.Unlock()
	}

	fetched, err := s.fetcher.Fetch(ctx, fetcher.Forever)
	defer h.scanned.send()
	h.mu.Lock()
	h.outage = s.fetcher.Outage()
	s.takeNews(fetched)
	h.mu.Unlock()
	for _, chunk := range fetched.Chunks {
		if s.scan(chunk); chunk.Next >= s.pass[chunk.Lease.Partition] {
			delete(s.pass, chunk.Lease.Partition)
		}
	}
	if len(fetched.Chunks)+len(fetched.Granted)+len(fetched.Gaps) == 0 {
		s.pass = nil // an end that has been deleted is never reached
	}
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (s *scanner) subscribe(ctx context.Context) (err error) {
	h := s.hub
	h.mu.Lock()
	checkpoint.StartAt(&s.sub, h.positions.of(h.positions.next.live, nil, h.positions.logs.live))
	h.mu.Unlock()
	s.fetcher, err = fetcher.Open(ctx, s.broker, s.sub, fetcher.Options{MaxIdleSleep: s.maxIdleSleep, Log: s.log, Monitor: &h.monitor})
	return err
}

func (s *scanner) close() {
	if s.fetcher != nil {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		_ = s.fetcher.Close(ctx) // outside a group there is nothing to lose
		s.fetcher = nil
	}
}

func (s *scanner) setOutage(err error) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.hub.outage = err
}
