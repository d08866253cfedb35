package consumer

import (
	"slices"
	"sync"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// A budget counts the memory that a feed's messages take, and pauses the partitions that take
// too much. A partition may hold as much as is still free. So one that is stuck stops at half
// of the limit, two stop at a third each, and room is left for the others.
//
// It calls the reader under its lock, so nothing that a Subscription hook locks may be held
// while calling it.
type budget struct {
	// Of MaxBufferedBytes, the reader has a half and a fetch an eighth, which leaves limit.
	// From there to hardLimit, only partitions that hold little are fetched.
	limit, hardLimit int
	pauser           broker.Pauser // nil if the reader is none
	onResume         func()
	freed            chan struct{} // signalled when used has fallen

	mu       sync.Mutex
	accounts []*account
	used     int
	paused   int // how many accounts are
}

// An account is one lease's part of a budget. The budget's lock guards it.
type account struct {
	budget *budget
	lease  *broker.Lease
	held   int
	paused bool
}

// A reply is the memory that the messages of one fetch share. Any of them keeps all of it.
type reply struct{ bytes, charges int }

// A charge is the memory of some messages. The budget's lock guards it.
type charge struct {
	account *account
	bytes   int
	reply   *reply // nil if the messages share no memory with others
}

func (b *budget) open(lease *broker.Lease) *account {
	b.mu.Lock()
	defer b.mu.Unlock()
	a := &account{budget: b, lease: lease}
	b.accounts = append(b.accounts, a)
	return a
}

// close ends the account of a revoked lease. Its charges must still be released.
func (a *account) close() {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.accounts = slices.DeleteFunc(b.accounts, func(other *account) bool { return other == a })
	if a.paused {
		b.paused--
	}
	wait.Signal(b.freed)
}

// charge counts bytes against the account until they are released. shared may be nil.
func (a *account) charge(bytes int, shared *reply) *charge {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.held += bytes
	a.budget.used += bytes
	if shared != nil {
		shared.bytes += bytes
		shared.charges++
	}
	return &charge{a, bytes, shared}
}

// release ends the charge. It is idempotent.
func (c *charge) release() { c.shrink(0) }

// shrink says that the messages now take at most bytes, and no longer keep their reply.
func (c *charge) shrink(bytes int) {
	b := c.account.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	bytes = min(bytes, c.bytes)
	freed := c.bytes - bytes
	c.account.held -= freed
	if shared := c.reply; shared != nil {
		freed = -bytes
		shared.charges--
		if shared.charges == 0 {
			freed += shared.bytes
		}
	}
	c.bytes, c.reply = bytes, nil
	b.used -= freed
	if freed > 0 || c.account.held == 0 {
		b.resume()
		wait.Signal(b.freed)
	}
}

// room returns how much one partition may hold, which is negative at the hard limit, and the
// most that one does hold.
func (b *budget) room() (room, most int) {
	for _, a := range b.accounts {
		most = max(most, a.held)
	}
	// One huge message comes on top of the limit, or it would stop every partition.
	if b.used-max(most-b.limit, 0) >= b.hardLimit {
		return -1, most
	}
	// Half of an even share is always allowed, or one stuck message would pause its partition
	// for as long as the others have a backlog.
	return max(b.limit-b.used, b.limit/2/max(len(b.accounts), 1)), most
}

// mayFetch reports whether every partition that a fetch could return has room.
func (b *budget) mayFetch() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pauser == nil && b.paused > 0 {
		return false
	}
	room, _ := b.room()
	return !slices.ContainsFunc(b.accounts, func(a *account) bool { return !a.paused && a.held > room })
}

// pause pauses the partitions that have no room. That costs what the reader has read ahead
// for them, so unless always is set, it does so only if another partition is running dry.
func (b *budget) pause(always bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	room, most := b.room()
	if !always && !slices.ContainsFunc(b.accounts, func(a *account) bool { return !a.paused && a.held <= min(most/8, room) }) {
		return
	}
	for _, a := range b.accounts {
		if !a.paused && a.held > room {
			a.paused = true
			b.paused++
			if b.pauser != nil {
				b.pauser.SetPaused(a.lease, true)
			}
		}
	}
}

// resume resumes the partitions that are down to half of their room.
func (b *budget) resume() {
	if b.paused == 0 {
		return
	}
	room, _ := b.room()
	for _, a := range b.accounts {
		if a.paused && 2*a.held <= room {
			a.paused = false
			b.paused--
			if b.pauser != nil {
				b.pauser.SetPaused(a.lease, false)
			}
			b.onResume()
		}
	}
}

// pausedLeases returns the leases that aren't being fetched. Without a Pauser, one stops them all.
func (b *budget) pausedLeases() (leases []*broker.Lease) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.paused == 0 {
		return nil
	}
	for _, a := range b.accounts {
		if a.paused || b.pauser == nil {
			leases = append(leases, a.lease)
		}
	}
	return leases
}
