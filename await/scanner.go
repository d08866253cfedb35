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
	// lookupBatchSize is how many keys are looked up each time the lock is taken.
	lookupBatchSize = 256
	// closeTimeout limits the closing of the reader.
	closeTimeout = time.Second
)

// A scanner is the state of the hub's reading goroutine, which fetches messages and runs
// the key function and the matchers. Only it changes Hub.positions.
type scanner struct {
	hub       *Hub
	broker    broker.Broker
	sub       broker.Subscription
	options   fetcher.Options
	acceptGap bool
	extract   extractor
	log       *slog.Logger

	fetcher *fetcher.Fetcher // nil between a seek back and the next subscribe
	// replayEnds has the offsets that the current replay must reach before another may start.
	// Otherwise a stream of resumed waits would seek back for ever, and no wait would end.
	replayEnds broker.Offsets

	// These buffers are reused, so that scanning allocates nothing.
	keys       [lookupBatchSize][]byte
	scratch    [lookupBatchSize][]byte
	awaited    []int
	candidates []*Waiter
}

// newScanner checks cfg, and subscribes at the current end of each partition.
func newScanner(ctx context.Context, h *Hub, b broker.Broker, cfg Config) (s *scanner, err error) {
	switch {
	case (len(cfg.Topics) == 0) == (cfg.Pattern == ""):
		return nil, errors.New("name either topics or a pattern")
	case min(cfg.PollTimeout, cfg.MaxIdleSleep) < 0 || cfg.MaxBufferedBytes < 0:
		return nil, errors.New("a limit or duration is negative")
	case cfg.Key == nil:
		cfg.Key = ByKey()
	}
	s = &scanner{hub: h, broker: b, acceptGap: cfg.AcceptGap, log: cmp.Or(cfg.Logger, slog.Default())}
	s.options = fetcher.Options{MaxIdleSleep: cfg.MaxIdleSleep, Log: s.log, Monitor: &h.monitor, Registry: cfg.Registry}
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
		h.positions.extendFurthest(slot, at.Offset)
		h.positions.logs.set(slot, at.Log)
	}
	if missing := discovery.Missing(s.sub, bounds); len(missing) > 0 {
		s.log.Warn("waiting for topics that don't exist yet", "topics", missing)
	}
	return s, s.subscribe(ctx)
}

// run reads until the hub is closed or fails for good. It retries during an outage.
func (s *scanner) run() error {
	h := s.hub
	for h.lifetime.Err() == nil {
		err := s.step()
		if errors.Is(err, broker.ErrUnavailable) {
			h.monitor.RecordError(err)
			s.setOutage(err)
			err = wait.Sleep(h.lifetime, 250*time.Millisecond)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// step activates any resumed waits, and then fetches and scans once.
func (s *scanner) step() error {
	h := s.hub
	if len(s.replayEnds) == 0 {
		if err := s.activateResumed(); err != nil {
			return err
		}
	}
	if s.fetcher == nil {
		if err := s.subscribe(h.lifetime); err != nil {
			return err
		}
	}

	ctx, interruptFetch := context.WithCancel(h.lifetime)
	defer interruptFetch()
	if len(s.replayEnds) == 0 {
		h.mu.Lock()
		h.interruptFetch = interruptFetch
		if len(h.resuming) > 0 {
			interruptFetch() // one was registered since activateResumed, and cancelled the previous context
		}
		h.mu.Unlock()
	}

	fetched, err := s.fetcher.Fetch(ctx, fetcher.Forever)
	defer h.scanned.send()
	h.mu.Lock()
	h.outage = s.fetcher.Outage()
	s.applyLeasesAndGaps(fetched)
	h.mu.Unlock()
	for _, chunk := range fetched.Chunks {
		s.scan(chunk)
		if chunk.Next >= s.replayEnds[chunk.Lease.Partition] {
			delete(s.replayEnds, chunk.Lease.Partition)
		}
	}
	if len(fetched.Chunks)+len(fetched.Granted)+len(fetched.Gaps) == 0 {
		s.replayEnds = nil // nothing is left to read; the end of a deleted partition would never be reached
	}
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (s *scanner) subscribe(ctx context.Context) (err error) {
	h := s.hub
	h.mu.Lock()
	checkpoint.StartAt(&s.sub, h.positions.maxOf(h.positions.next.live, nil, h.positions.logs.live))
	h.mu.Unlock()
	s.fetcher, err = fetcher.Open(ctx, s.broker, s.sub, s.options)
	return err
}

func (s *scanner) closeFetcher() {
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
