package outbox

import (
	"errors"
	"slices"
	"time"

	"github.com/waybill-go/waybill/internal/sqlstore"
)

var (
	errLeaseHeld = errors.New("another replica holds the lease")
	errLeaseLost = errors.New("another replica has taken over")

	// errVersion1Unclaimed holds back every other relay, whose rows might overtake those of version 1.
	errVersion1Unclaimed = errors.New("the tables come from version 1, whose rows name no destination, and no relay has taken those: " +
		`add "" to the Destinations of the broker that relayed them, or in a services file give outbox.unnamed_rows to a service on it`)
)

// A leaseTable elects each destination's leader among the replicas. A destination's lease
// is its row in the relays table, which has the number of the leader's term and the time
// at which another replica may take over. Logs and the manual call it the lock.
// Each method needs a transaction from Store.Write.
type leaseTable struct {
	store *sqlstore.Store

	selectAll, countOfTerm    sqlstore.Statement
	incrementTerm, selectTerm sqlstore.Statement
	insert, update, setExpiry sqlstore.Statement
}

func newLeaseTable(s *sqlstore.Store, t tables) leaseTable {
	return leaseTable{
		store:         s,
		selectAll:     s.Statement(`SELECT destination, turn, turn_ends FROM ` + t.relays),
		countOfTerm:   s.Statement(`SELECT count(*) FROM ` + t.relays + ` WHERE turn = ?`),
		incrementTerm: s.Statement(`UPDATE ` + t.state + ` SET turn = turn + 1`),
		selectTerm:    s.Statement(`SELECT turn FROM ` + t.state),
		insert:        s.Statement(`INSERT INTO ` + t.relays + ` (turn, turn_ends, destination) VALUES (?, ?, ?)`),
		update:        s.Statement(`UPDATE ` + t.relays + ` SET turn = ?, turn_ends = ? WHERE destination = ?`),
		setExpiry:     s.Statement(`UPDATE ` + t.relays + ` SET turn_ends = ? WHERE turn = ?`),
	}
}

// acquire takes the leases of all the destinations, or of none, and returns the new term's
// number. The leases of ownTerm, the caller's previous term, need not have expired.
func (l leaseTable) acquire(tx sqlstore.Tx, destinations []string, ownTerm int64, duration time.Duration) (term int64, err error) {
	now, err := l.store.Now(tx)
	if err != nil {
		return 0, err
	}
	hasRow, err := l.checkFree(tx, destinations, ownTerm, now)
	if err != nil {
		return 0, err
	}
	if err := tx.Exec(l.incrementTerm); err != nil {
		return 0, err
	}
	if err := tx.QueryRow(l.selectTerm).Scan(&term); err != nil {
		return 0, err
	}
	for _, name := range destinations {
		statement := l.insert
		if hasRow[name] {
			statement = l.update
		}
		if err := tx.Exec(statement, term, now+duration.Milliseconds(), name); err != nil {
			return 0, err
		}
	}
	return term, nil
}

// checkFree returns an error unless the destinations' leases may be taken. It also says which destinations have a row.
func (l leaseTable) checkFree(tx sqlstore.Tx, destinations []string, ownTerm, now int64) (hasRow map[string]bool, err error) {
	var (
		name            string
		term, expires   int64
		held, unclaimed bool
	)
	hasRow = map[string]bool{}
	err = tx.ForEachRow([]any{&name, &term, &expires}, func() {
		hasRow[name] = true
		wanted := slices.Contains(destinations, name)
		held = held || wanted && term != ownTerm && expires >= now
		unclaimed = unclaimed || !wanted && term == 0
	}, l.selectAll)
	switch {
	case err != nil:
		return nil, err
	case held:
		return nil, errLeaseHeld
	case unclaimed:
		return nil, errVersion1Unclaimed
	}
	return hasRow, nil
}

// check returns errLeaseLost unless the term still has as many leases as it took. An
// expired lease counts, as long as no other replica has taken it.
func (l leaseTable) check(tx sqlstore.Tx, term int64, taken int) error {
	var count int
	if err := tx.QueryRow(l.countOfTerm, term).Scan(&count); err != nil {
		return err
	}
	if count != taken {
		return errLeaseLost
	}
	return nil
}

// renew makes the term's leases expire after the duration.
func (l leaseTable) renew(tx sqlstore.Tx, term int64, duration time.Duration) error {
	now, err := l.store.Now(tx)
	if err != nil {
		return err
	}
	return tx.Exec(l.setExpiry, now+duration.Milliseconds(), term)
}

// release makes the term's leases expire at once.
func (l leaseTable) release(tx sqlstore.Tx, term int64) error {
	return l.renew(tx, term, -time.Millisecond)
}
