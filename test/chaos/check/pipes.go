package check

import (
	"maps"
	"slices"

	"github.com/waybill-go/waybill/test/chaos/history"
)

// Piped is what one group of pipes has made of the orders.
type Piped struct {
	ExactlyOnce bool
	// Outputs has each partition's in their order.
	Outputs     map[int32][]history.Output
	DeadLetters Log
}

// What a group of pipes does. Run.Minimum and the report name these with [Count.Of].
const (
	Split        Count = "orders split"
	SetAside     Count = "dead letters"
	Replacements Count = "modules replaced"
	HandedOver   Count = "held keys handed over"
	SentAgain    Count = "outputs repeated"
)

// Of returns the count for one group.
func (c Count) Of(group string) Count { return Count(group+": ") + c }

// checkPipes judges each group against the orders that are stored, however their sends have ended.
func checkPipes(run Run) Report {
	r := Report{Counts: Counts{}, Found: map[Anomaly]*Finding{}}
	held := map[string][]history.Event{}
	for e := range run.Events {
		if e.Kind == history.Held {
			held[e.Group] = append(held[e.Group], e)
		}
		r.countOrCrash(e)
	}
	for _, group := range slices.Sorted(maps.Keys(run.Pipes)) {
		c := pipeChecker{Report: r, Piped: run.Pipes[group], group: group, orders: map[history.ID]*pipedOrder{}}
		for _, entries := range run.Orders {
			for _, e := range entries {
				c.orders[e.ID] = &pipedOrder{Entry: e}
			}
		}
		c.readOutputs()
		c.readDeadLetters()
		c.checkOrders()
		c.Counts[Replacements.Of(group)] = c.Replaced()
		c.countHandovers(held[group])
	}
	r.checkMinimum(run.Minimum)
	return r
}

type pipeChecker struct {
	Report
	*Piped
	group  string
	orders map[history.ID]*pipedOrder
}

// A pipedOrder is an order, and what has become of it.
type pipedOrder struct {
	history.Entry
	parts   [history.Parts][]history.Module // those that have sent each
	letters int
}

// rank rises with the order in which a key's outputs must be stored.
func (o *pipedOrder) rank(part int) int64 { return o.Offset*history.Parts + int64(part) }

// readOutputs judges the order by each output's first occurrence.
func (c pipeChecker) readOutputs() {
	type latest struct {
		history.Output
		rank int64
	}
	keys := map[string]latest{}
	c.Counts[SentAgain.Of(c.group)] = 0
	for _, outputs := range c.Outputs {
		for _, out := range outputs {
			o := c.orders[out.ID]
			if o == nil || out.Part < 0 || out.Part >= history.Parts {
				c.addFinding(Phantom, "%s: part %d of %s is of no order", c.group, out.Part, out.Entry)
				continue
			}
			o.parts[out.Part] = append(o.parts[out.Part], out.Module)
			before, known := keys[out.ID.Key()]
			switch {
			case len(o.parts[out.Part]) > 1:
				c.Counts[SentAgain.Of(c.group)]++
				if c.ExactlyOnce {
					c.addFinding(Duplicate, "%s: part %d of %s, from modules %d", c.group, out.Part, out.Entry, o.parts[out.Part])
				}
			case known && (before.Partition != out.Partition || before.rank > o.rank(out.Part)):
				c.addFinding(Reordered, "%s: part %d of %s is behind part %d of %s", c.group, out.Part, out.Entry, before.Part, before.Entry)
			default:
				keys[out.ID.Key()] = latest{out, o.rank(out.Part)}
			}
		}
	}
}

func (c pipeChecker) readDeadLetters() {
	for _, letters := range c.DeadLetters {
		for _, letter := range letters {
			o := c.orders[letter.ID]
			if o == nil {
				c.addFinding(Phantom, "%s: the dead letter %s is of no order", c.group, letter)
				continue
			}
			o.letters++
			if o.letters > 1 && c.ExactlyOnce {
				c.addFinding(Duplicate, "%s: the dead letter %s", c.group, letter)
			}
		}
	}
}

func (c pipeChecker) checkOrders() {
	for _, o := range c.orders {
		missing := slices.IndexFunc(o.parts[:], func(modules []history.Module) bool { return len(modules) == 0 })
		switch poisoned := o.ID.Poisoned(); {
		case poisoned && len(slices.Concat(o.parts[:]...)) > 0:
			c.addFinding(FailedRead, "%s: %s fails for good, and has outputs from modules %d", c.group, o.Entry, o.parts)
		case poisoned && o.letters == 0:
			c.addFinding(Lost, "%s: %s has no dead letter", c.group, o.Entry)
		case poisoned:
			c.Counts[SetAside.Of(c.group)]++
		case o.letters > 0:
			c.addFinding(WrongLetter, "%s: %s", c.group, o.Entry)
		case missing >= 0:
			c.addFinding(Lost, "%s: part %d of %s", c.group, missing, o.Entry)
		case !slices.ContainsFunc(o.parts[0], o.isWholeFrom):
			c.addFinding(MixedModules, "%s: %s has its parts from modules %d", c.group, o.Entry, o.parts)
		default:
			c.Counts[Split.Of(c.group)]++
		}
	}
}

func (o *pipedOrder) isWholeFrom(module history.Module) bool {
	return !slices.ContainsFunc(o.parts[:], func(modules []history.Module) bool { return !slices.Contains(modules, module) })
}

// Replaced counts the replacements of a module that show in the outputs. A restart is none.
func (p *Piped) Replaced() int {
	modules, writers := map[history.Module]bool{}, map[int]bool{}
	for _, outputs := range p.Outputs {
		for _, out := range outputs {
			modules[out.Module], writers[out.Module.Writer()] = true, true
		}
	}
	return len(modules) - len(writers)
}

// countHandovers counts the orders that one writer held while it sent later ones of the partition, and another has sent.
func (c pipeChecker) countHandovers(held []history.Event) {
	type share struct {
		writer    int
		partition int32
	}
	furthest := map[share]int64{}
	for _, o := range c.orders {
		for _, module := range o.parts[0] {
			s := share{module.Writer(), o.Partition}
			furthest[s] = max(furthest[s], o.Offset)
		}
	}
	for _, e := range held {
		o := c.orders[e.Messages[0].ID]
		if o != nil && len(o.parts[0]) > 0 && o.parts[0][0].Writer() != e.Writer() && furthest[share{e.Writer(), o.Partition}] > o.Offset {
			c.Counts[HandedOver.Of(c.group)]++
		}
	}
}
