package fetcher

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// A Monitor keeps what the Health method of a consumer or a hub returns. It outlives a
// Fetcher, since a hub replaces its own to seek back. It is safe for concurrent use.
type Monitor struct {
	mu      sync.Mutex
	health  broker.Health
	leases  []*broker.Lease
	held    []*broker.Lease // those that wait for the schema registry
	stopped bool
}

func (m *Monitor) recordFetch(fetched broker.Fetched, held []*broker.Lease, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped {
		return
	}
	m.health.Assigned, m.held = fetched.Assigned, held
	if ok {
		m.health.LastPoll = time.Now()
	}
	if len(fetched.Granted) > 0 {
		m.leases = append(slices.DeleteFunc(m.leases, (*broker.Lease).Revoked), fetched.Granted...)
	}
}

// RecordGap records a gap in the health and the log.
func (m *Monitor) RecordGap(log *slog.Logger, gap *broker.GapError, accepted bool) {
	log.Warn("unread messages are gone", "partition", gap.Partition, "first", gap.From, "last", gap.To-1, "accepted", accepted)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.health.Missed, m.health.LastGap = m.health.Missed+gap.To-gap.From, gap
}

// RecordError records a failure after which reading goes on.
func (m *Monitor) RecordError(err error) { m.recordError(err, false) }

// RecordStop records why reading has stopped for good. Later errors don't replace it.
func (m *Monitor) RecordStop(err error) { m.recordError(err, true) }

func (m *Monitor) recordError(err error, final bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.stopped {
		m.health.LastError, m.health.LastErrorAt, m.stopped = err, time.Now(), final
		m.health.Assigned = m.health.Assigned && !final
	}
}

// Health returns the state now.
func (m *Monitor) Health() broker.Health {
	m.mu.Lock()
	defer m.mu.Unlock()
	health := m.health
	for _, lease := range m.leases {
		if !lease.Revoked() {
			health.Partitions = append(health.Partitions, lease.Partition)
		}
	}
	for _, lease := range m.held {
		if !lease.Revoked() {
			health.Paused = append(health.Paused, lease.Partition)
		}
	}
	slices.SortFunc(health.Paused, broker.Partition.Compare)
	slices.SortFunc(health.Partitions, broker.Partition.Compare)
	return health
}
