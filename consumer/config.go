package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/fetcher"
)

// Config is the settings of a Consumer. One of Topics and Pattern is required.
type Config struct {
	Topics []string
	// Pattern is a regular expression that matches whole topic names.
	Pattern string
	// Partition, if set, reads only that partition of Topics. The Group isn't
	// joined then, but its stored offset is used and committed.
	Partition *int32

	// Group is the consumer group, whose members share the partitions and the committed
	// offsets. With none, the consumer reads every partition and commits nothing.
	Group string
	// Reset is where to start without a stored position. Default Earliest.
	Reset Reset
	// From starts at a chosen place. It can't be combined with Group.
	From Start

	// AcceptGap continues at the oldest message kept if unread messages have been deleted.
	// By default reading stops there with broker.ErrGap. Health shows the gap either way.
	AcceptGap bool
	// ReplaceMatcher says that Await's matcher is a new version of the one that the Group
	// has used, so that it isn't refused with ErrOtherWait. The arguments must be the same.
	ReplaceMatcher bool

	// Commit is what finishes a batch. Default Auto.
	Commit CommitMode
	// CommitInterval is how often finished work is committed. Default 5 s.
	CommitInterval time.Duration

	// Batch limits what one Poll returns.
	Batch Limits
	// ReportEnds fills Batch.Ends.
	ReportEnds bool

	// MaxBufferedBytes bounds the memory for messages that are read ahead of the
	// batch or wait for a handler, counted unpacked. A larger message is still read.
	// Default 64 MiB.
	MaxBufferedBytes int
	// PollTimeout is how long one request waits at the end of the log. A message
	// that arrives meanwhile ends it at once. Default 1 s.
	PollTimeout time.Duration
	// MaxIdleSleep is the longest pause between empty requests, on a backend
	// without a long poll. Default 5 s.
	MaxIdleSleep time.Duration

	// Registry, if set, gives messages their schemas; see package schema. While it is down,
	// a partition waits at the first message whose schema isn't known yet.
	Registry broker.Registry `json:"-"`

	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Limits say when a Poll stops.
type Limits struct {
	// MaxMessages is an exact cap. Default 10.
	MaxMessages int
	// MaxBytes caps keys, values and headers together, but a batch always takes
	// its first message. Default none.
	MaxBytes int
	// Timeout is how long to wait for a message to be written, counted from when
	// the consumer has its partitions. 0 returns what is there. Default 5 s.
	Timeout *time.Duration
	// MaxDuration caps the whole Poll, joining the group included. Default none.
	MaxDuration time.Duration
}

// Reset is where a consumer starts without a stored position.
type Reset string

const (
	// Earliest starts at the oldest message kept.
	Earliest Reset = "earliest"
	// Latest reads all that is written after Open, and nothing from before. For a
	// group that is its first Open, which needs one of its topics to exist.
	Latest Reset = "latest"
)

// CommitMode is what finishes delivered messages. Auto and Manual are both
// at-least-once: after a crash, the uncommitted messages come again.
type CommitMode string

const (
	// Auto makes each successful Poll finish the previous batch. Close doesn't finish
	// the last one, because a deferred Close also runs after a failure.
	Auto CommitMode = "auto"
	// Manual moves the position only for Commit, CommitThrough and Store.
	Manual CommitMode = "manual"
	// Transactional moves the position only with a broker transaction that the
	// batch is given to, which makes consume, transform and produce exactly-once.
	// Until such a transaction commits, Poll returns the same batch again.
	Transactional CommitMode = "transactional"
	// None never moves the position, and every way to commit does nothing.
	None CommitMode = "none"
)

func (c Config) withDefaults() (Config, error) {
	c.Reset = cmp.Or(c.Reset, Earliest)
	c.Commit = cmp.Or(c.Commit, Auto)
	c.CommitInterval = cmp.Or(c.CommitInterval, 5*time.Second)
	c.Batch.MaxMessages = cmp.Or(c.Batch.MaxMessages, 10)
	c.Batch.Timeout = new(*cmp.Or(c.Batch.Timeout, new(5*time.Second)))
	c.MaxBufferedBytes = cmp.Or(c.MaxBufferedBytes, broker.DefaultMaxBufferedBytes)
	c.Logger = cmp.Or(c.Logger, slog.Default())

	switch {
	case (len(c.Topics) == 0) == (c.Pattern == ""):
		return c, errors.New("name either topics or a pattern")
	case c.Partition != nil && c.Pattern != "":
		return c, errors.New("a partition needs a topic, not a pattern")
	case c.Partition != nil && *c.Partition < 0:
		return c, fmt.Errorf("partition %d is negative", *c.Partition)
	case c.From != nil && c.Group != "":
		return c, errors.New("a chosen start reads outside any group: leave out the group")
	case c.From != nil && c.Reset == Latest:
		return c, errors.New("a chosen start and reset latest contradict each other")
	case c.Reset != Earliest && c.Reset != Latest:
		return c, fmt.Errorf("reset %q is neither earliest nor latest", c.Reset)
	case c.Commit != Auto && c.Commit != Manual && c.Commit != Transactional && c.Commit != None:
		return c, fmt.Errorf("commit %q is not auto, manual, transactional or none", c.Commit)
	case c.Commit == Transactional && c.Group == "":
		return c, errors.New("transactional commits need a group")
	case min(c.Batch.MaxMessages, c.Batch.MaxBytes, c.MaxBufferedBytes) < 0,
		min(c.CommitInterval, *c.Batch.Timeout, c.Batch.MaxDuration, c.PollTimeout, c.MaxIdleSleep) < 0:
		return c, errors.New("a limit or duration is negative")
	}
	if c.Group == "" {
		c.Commit = None
	}
	return c, nil
}

func (c Config) fetchOptions(monitor *fetcher.Monitor) fetcher.Options {
	return fetcher.Options{MaxIdleSleep: c.MaxIdleSleep, Log: c.Logger, Monitor: monitor, Registry: c.Registry}
}

func (c Config) subscription() (broker.Subscription, error) {
	sub := broker.Subscription{MaxWait: c.PollTimeout, MaxBufferedBytes: c.MaxBufferedBytes}
	if c.Partition != nil {
		for _, topic := range c.Topics {
			sub.Partitions = append(sub.Partitions, broker.Partition{Topic: topic, ID: *c.Partition})
		}
		return sub, nil
	}
	var err error
	sub.Topics, sub.Group = slices.Clone(c.Topics), c.Group
	sub.Pattern, err = fetcher.CompilePattern(c.Pattern)
	return sub, err
}
