package history

import (
	"strconv"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// The groups of the pipe plan.
const (
	Pipes   = "pipes"   // send to the broker that they read
	Bridges = "bridges" // send from Kafka to Iggy
)

// Parts is how many outputs a pipe makes of an order.
const Parts = 3

const (
	modulesPerWriter = 100_000
	// Each key fails for troubleTime in turn, and about four do at any time.
	troubleTime    = 3 * time.Second
	troubleStagger = troubleTime / 4
)

// Poisoned reports whether a pipe's module fails the message for good.
func (id ID) Poisoned() bool { return len(id.Value())%97 == 0 }

// TroubledAt reports whether a pipe's transform fails on the message at that time. Only half of
// a key's messages do. The other half would succeed, and so overtake if they weren't held.
func (id ID) TroubledAt(t time.Time) bool {
	phase := time.Duration(t.UnixNano()) + time.Duration(id%keys)*troubleStagger
	return id%2 == 1 && phase%(keys*troubleStagger) < troubleTime
}

// A Module is a version of a pipe's module. No two writers load the same.
type Module int

// FirstModule is the one that a writer starts with. Its later ones count up.
func FirstModule(writer int) Module { return Module(writer * modulesPerWriter) }

// Writer is who has loaded the module.
func (m Module) Writer() int { return int(m / modulesPerWriter) }

// An Output is one of the parts that a module has made of an order.
type Output struct {
	Entry
	Part   int
	Module Module
}

// OutputOf completes an entry from its message's headers. Without them it is Garbled.
func OutputOf(e Entry, m *broker.Message) Output {
	number := func(name string) int {
		text, _ := m.Header(name)
		n, err := strconv.Atoi(string(text))
		if err != nil {
			e.ID = Garbled
		}
		return n
	}
	part, module := number("part"), number("module")
	return Output{e, part, Module(module)}
}
