package check_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/waybill-go/waybill/test/chaos/check"
	h "github.com/waybill-go/waybill/test/chaos/history"
)

func TestPipes(t *testing.T) {
	poisoned := b + 1
	for !poisoned.Poisoned() {
		poisoned++
	}
	// Writer 1 holds a, sends rush, and is killed. Writer 2 sends a, replaces its module, and sends b.
	old, first, second := h.FirstModule(1), h.FirstModule(2), h.FirstModule(2)+1
	parts := func(id h.ID, module h.Module, numbers ...int) (outputs []h.Output) {
		for _, part := range numbers {
			outputs = append(outputs, h.Output{Entry: h.Entry{ID: id}, Part: part, Module: module})
		}
		return outputs
	}
	rushes, as, bs := parts(rush, old, 0, 1, 2), parts(a, first, 0, 1, 2), parts(b, second, 0, 1, 2)

	type change = func(*check.Run, *check.Piped)
	outputs := func(lists ...[]h.Output) change {
		return func(_ *check.Run, p *check.Piped) { p.Outputs[0] = slices.Concat(lists...) }
	}
	letters := func(ids ...h.ID) change {
		return func(_ *check.Run, p *check.Piped) { p.DeadLetters = log(ids...) }
	}
	atLeastOnce := func(_ *check.Run, p *check.Piped) { p.ExactlyOnce = false }
	want := func(count check.Count, n int) change {
		return func(r *check.Run, _ *check.Piped) { r.Minimum[count.Of(h.Pipes)] = n }
	}
	elsewhere := func(_ *check.Run, p *check.Piped) {
		p.Outputs[0], p.Outputs[1] = slices.Concat(rushes, as), slices.Clone(bs)
		for i := range bs {
			p.Outputs[1][i].Partition = 1
		}
	}
	crash := func(r *check.Run, _ *check.Piped) { r.Events = slices.Values(events{{Kind: h.Crashed}}) }
	type changes = []change

	for name, c := range map[string]struct {
		changes changes
		want    check.Anomaly
	}{
		"clean": {changes{want(check.Split, 3), want(check.SetAside, 1), want(check.Replacements, 1), want(check.HandedOver, 1)}, ""},

		"a held order is lost":           {changes{outputs(rushes, bs)}, check.Lost},
		"the last part is lost":          {changes{outputs(rushes, as, bs[:2])}, check.Lost},
		"an order is sent again":         {changes{outputs(rushes, parts(rush, first, 0, 1, 2), as, bs)}, check.Duplicate},
		"a held order is overtaken":      {changes{outputs(rushes, bs, as)}, check.Reordered},
		"parts change places":            {changes{outputs(rushes, parts(a, first, 0, 2, 1), bs)}, check.Reordered},
		"a key is in two partitions":     {changes{elsewhere}, check.Reordered},
		"a swap falls inside an order":   {changes{outputs(rushes, as[:2], parts(a, second, 2), bs)}, check.MixedModules},
		"an output is of no order":       {changes{outputs(rushes, as, bs, parts(h.Garbled, second, 0))}, check.Phantom},
		"an order has a fourth part":     {changes{outputs(rushes, as, bs, parts(b, second, 3))}, check.Phantom},
		"a failed order has an output":   {changes{outputs(rushes, as, bs, parts(poisoned, second, 0))}, check.FailedRead},
		"a dead letter is lost":          {changes{letters()}, check.Lost},
		"a dead letter is there twice":   {changes{letters(poisoned, poisoned)}, check.Duplicate},
		"a dead letter is of no order":   {changes{letters(poisoned, h.Garbled)}, check.Phantom},
		"a sound order is set aside":     {changes{outputs(rushes, as), letters(poisoned, b)}, check.WrongLetter},
		"a crash":                        {changes{crash}, check.Crash},
		"a restart is no replacement":    {changes{want(check.Replacements, 2)}, check.TooLittle},
		"no key went past the held one":  {changes{outputs(parts(rush, first, 0, 1, 2), as, bs), want(check.HandedOver, 1)}, check.TooLittle},
		"the holder sent it itself":      {changes{outputs(rushes, parts(a, old, 0, 1, 2), bs), want(check.HandedOver, 1)}, check.TooLittle},
		"at least once, with repeats":    {changes{atLeastOnce, outputs(rushes, parts(a, old, 0), as, bs, as), letters(poisoned, poisoned), want(check.SentAgain, 4)}, ""},
		"at least once, with a loss":     {changes{atLeastOnce, outputs(rushes, rushes, as)}, check.Lost},
		"at least once, out of order":    {changes{atLeastOnce, outputs(rushes, bs, as, bs)}, check.Reordered},
		"at least once, and never whole": {changes{atLeastOnce, outputs(rushes, parts(a, old, 0, 1), as[1:], bs)}, check.MixedModules},
	} {
		piped := &check.Piped{ExactlyOnce: true, Outputs: map[int32][]h.Output{0: slices.Concat(rushes, as, bs)}, DeadLetters: log(poisoned)}
		run := check.Run{
			Events: slices.Values(events{{Kind: h.Held, Client: h.ClientName("pipe-2", 1), Group: h.Pipes, Messages: []h.Entry{at(a, 0)}}}),
			Orders: log(a, rush, b, poisoned), Pipes: map[string]*check.Piped{h.Pipes: piped}, Minimum: check.Counts{},
		}
		for _, change := range c.changes {
			change(&run, piped)
		}
		expectOnly(t, name, check.Check(run), c.want)
	}
}

// expectOnly expects one anomaly, or with "" none.
func expectOnly(t *testing.T, name string, report check.Report, want check.Anomaly) {
	t.Helper()
	if found := slices.Collect(maps.Keys(report.Found)); want == "" && len(found) > 0 || want != "" && !slices.Equal(found, []check.Anomaly{want}) {
		t.Errorf("%s: want only %q, got %s", name, want, report)
	}
}
