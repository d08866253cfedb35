package feed

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// A Monitor keeps the health of one or several Feeds in a row. It is safe for concurrent use.
type Monitor struct {
	mu     sync.Mutex
	health broker.Health
	leases []*broker.Lease
	ended  bool
}

func (m *Monitor) fetched(fetched broker.Fetched, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ended {
		return
	}
	if m.health.Assigned = fetched.Assigned; ok {
		m.health.LastPoll = time.Now()
	}
	if len(fetched.Granted) > 0 {
		m.leases = append(slices.DeleteFunc(m.leases, (*broker.Lease).Revoked), fetched.Granted...)
	}
}

// Missed records a gap in the health and the log.
func (m *Monitor) Missed(log *slog.Logger, gap *broker.GapError, accepted bool) {
	log.Warn("unread messages are gone", "partition", gap.Partition, "first", gap.From, "last", gap.To-1, "accepted", accepted)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.health.Missed, m.health.LastGap = m.health.Missed+gap.To-gap.From, gap
}

// Fail records a failure.
func (m *Monitor) Fail(err error) { m.fail(err, false) }

// End records why there will be no more polls. The first reason stands.
func (m *Monitor) End(err error) { m.fail(err, true) }

func (m *Monitor) fail(err error, final bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.ended {
		m.health.LastError, m.health.LastErrorAt, m.ended = err, time.Now(), final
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
	slices.SortFunc(health.Partitions, broker.Partition.Compare)
	return health
}
