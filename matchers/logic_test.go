package matchers_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
)

// A testCase is a matcher with a model: a function that gives the expected verdict
// for one message, by short-circuit evaluation.
type testCase struct {
	matcher matchers.Matcher
	model   func(*broker.Message) (matchers.Verdict, error)
}

type generator struct {
	*rand.Rand
	leaves int
	calls  map[[2]int]int // by leaf and offset
}

func (g *generator) leaf() testCase {
	g.leaves++
	leaf, seed := g.leaves, g.Uint64()
	model := func(m *broker.Message) (matchers.Verdict, error) {
		g.calls[[2]int{leaf, int(m.Offset)}]++
		switch roll := rand.NewPCG(seed, uint64(m.Offset)).Uint64() % 16; {
		case roll == 0:
			return matchers.Verdict{}, fmt.Errorf("e%d", leaf)
		case roll < 4:
			return matchers.Verdict{Match: true, Payload: fmt.Append(nil, "p", leaf)}, nil
		default:
			return matchers.Verdict{Match: roll < 8}, nil
		}
	}
	return testCase{matchers.Func(func(m *broker.Message, _ any) (matchers.Verdict, error) { return model(m) }), model}
}

func (g *generator) generate(depth int) testCase {
	kind := g.IntN(4)
	if depth == 0 || kind == 0 {
		return g.leaf()
	}
	if kind == 1 {
		inner := g.generate(depth - 1)
		return testCase{matchers.Not(inner.matcher), func(m *broker.Message) (matchers.Verdict, error) {
			verdict, err := inner.model(m)
			return matchers.Verdict{Match: !verdict.Match}, err
		}}
	}
	parts := make([]testCase, g.IntN(4))
	inner := make([]matchers.Matcher, len(parts))
	for i := range parts {
		parts[i] = g.generate(depth - 1)
		inner[i] = parts[i].matcher
	}
	all, combine := kind == 2, matchers.Any
	if all {
		combine = matchers.All
	}
	return testCase{combine(inner...), func(m *broker.Message) (matchers.Verdict, error) {
		result := matchers.Verdict{Match: all}
		for _, part := range parts {
			verdict, err := part.model(m)
			if err != nil || verdict.Match != all {
				return verdict, err
			}
			if verdict.Payload != nil {
				result.Payload = verdict.Payload
			}
		}
		return result, nil
	}}
}

// Batches must give the model's verdicts, and show each inner matcher exactly
// the messages that the model shows it: none that is settled or behind a first hit.
func TestLogicAgreesWithShortCircuits(t *testing.T) {
	for seed := range uint64(3000) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
		f := g.generate(3)
		req := matchers.Request{Messages: make([]broker.Message, g.IntN(12)), First: seed%2 == 0}
		for i := range req.Messages {
			req.Messages[i].Offset = int64(i)
		}
		run := func(m matchers.Matcher) (string, map[[2]int]int) {
			g.calls = map[[2]int]int{}
			hits, err := m.Match(t.Context(), req)
			if err != nil {
				t.Fatal(err)
			}
			return show(hits), g.calls
		}
		got, gotCalls := run(f.matcher)
		want, wantCalls := run(matchers.Func(func(m *broker.Message, _ any) (matchers.Verdict, error) { return f.model(m) }))
		if got != want || !maps.Equal(gotCalls, wantCalls) {
			t.Fatalf("seed %d: got {%s} by %v, want {%s} by %v", seed, got, gotCalls, want, wantCalls)
		}
	}
}

type forbidden struct{ t *testing.T }

func (f forbidden) Match(context.Context, matchers.Request) ([]matchers.Hit, error) {
	f.t.Error("a matcher with nothing to judge was called")
	return nil, nil
}

func TestAMatcherWithNothingLeftIsNotCalled(t *testing.T) {
	for _, first := range []bool{false, true} {
		req := matchers.Request{Messages: []broker.Message{{Key: []byte("a")}}, First: first}
		expect(t, matchers.All(matchers.Key("b"), forbidden{t}), req, "")
		expect(t, matchers.Any(matchers.Key("a"), forbidden{t}), req, "0")
	}
}
