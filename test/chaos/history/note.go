package history

import (
	"strconv"
	"strings"
)

// StepsPerOrder bounds the steps of an order. In the waits plan, an ID's last digit is one.
const StepsPerOrder = 10

// WaitID names an order's durable wait. The first of a chain is step 1.
func WaitID(order int64, step int) ID { return ID(step).Of(order) }

// Step is the place in its chain of a wait, or of the wait that a reply answers.
func (id ID) Step() int { return int(id % StepsPerOrder) }

// Answers is the wait that a reply is meant for.
func (id ID) Answers() ID { return WaitID(id.Order(), id.Step()) }

// OrderOf is the order that has the key, or 0.
func OrderOf(key string) int64 {
	order, _ := strconv.ParseInt(strings.TrimPrefix(key, "O"), 10, 64)
	return order
}

// A Change is something that happens to a durable wait.
type Change string

// The changes. The three that end a wait have the names of their durable.Outcome.
const (
	Started   Change = "started"
	Moved     Change = "moved" // it has a new deadline
	Replied   Change = "replied"
	TimedOut  Change = "timed out"
	Cancelled Change = "cancelled"
	Late      Change = "late" // OnLate has got a reply
)

// A Note is a row that an application writes in the transaction of a change, so that both
// are committed or neither is. Times are Unix milliseconds.
type Note struct {
	Wait      ID     `json:"wait"`
	Change    Change `json:"change"`
	At        int64  `json:"at"`
	Deadline  int64  `json:"deadline"`   // as the application has set it, or as a function was told
	TwoTopics bool   `json:"two_topics"` // of the kind that was started
	Reply     ID     `json:"reply"`
	Ended     Change `json:"ended"` // what OnLate was told
}
