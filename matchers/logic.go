package matchers

import (
	"cmp"
	"context"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// All matches a message that every matcher matches, with the last payload that
// one gives. Each matcher sees only what those before it matched, so put the
// cheap ones first. All of nothing matches every message.
func All(matchers ...Matcher) Matcher {
	if len(matchers) == 0 {
		return Not(Any())
	}
	return allOf(slices.Clone(matchers))
}

// Any matches a message that some matcher matches, with that one's payload.
// Each matcher sees only what those before it neither matched nor failed on.
// Any of nothing matches no message.
func Any(matchers ...Matcher) Matcher { return anyOf(slices.Clone(matchers)) }

// Not matches a message that m doesn't match, such as one that is malformed for
// m. A message that fails in m still fails.
func Not(m Matcher) Matcher { return not{m} }

type allOf []Matcher

func (all allOf) Match(ctx context.Context, req Request) ([]Hit, error) {
	// With First, all[0] finds one candidate at a time, and the others check it.
	for start := 0; ; {
		hits, err := matchFrom(ctx, all[0].Match, req, start, len(req.Messages))
		if err != nil {
			return nil, err
		}
		more := req.First && len(hits) > 0
		if more {
			start = hits[0].Index + 1
		}
		for _, m := range all[1:] {
			if hits, err = filterHits(ctx, m, req, hits); err != nil {
				return nil, err
			}
		}
		if len(hits) > 0 || !more || start == len(req.Messages) {
			return hits, nil
		}
	}
}

// filterHits runs m on the messages that hits has as matches, and drops those that m doesn't
// match. Hits that are errors stay.
func filterHits(ctx context.Context, m Matcher, req Request, hits []Hit) ([]Hit, error) {
	var candidates []broker.Message
	for _, hit := range hits {
		if hit.Err == nil {
			candidates = append(candidates, req.Messages[hit.Index])
		}
	}
	if canSkip(req, candidates) {
		return hits, nil
	}
	found, err := m.Match(ctx, Request{Messages: candidates, Args: req.Args})
	if err != nil {
		return nil, err
	}
	kept, candidate := hits[:0], -1
	for _, hit := range hits {
		if hit.Err == nil {
			candidate++
			if len(found) == 0 || found[0].Index != candidate {
				continue
			}
			if found[0].Err != nil || found[0].Payload != nil {
				hit.Payload, hit.Err = found[0].Payload, found[0].Err
			}
			found = found[1:]
		}
		kept = append(kept, hit)
	}
	return kept, nil
}

// canSkip reports whether an inner matcher needn't be called, because no messages are left for
// it. A request that had none to begin with goes to every matcher, to check the arguments.
func canSkip(req Request, left []broker.Message) bool { return len(left) == 0 && len(req.Messages) > 0 }

type anyOf []Matcher

func (some anyOf) Match(ctx context.Context, req Request) ([]Hit, error) {
	return stopAtFirst(ctx, req, some.matchAll)
}

func (some anyOf) matchAll(ctx context.Context, req Request) ([]Hit, error) {
	var hits []Hit
	var indices []int // the index in req.Messages of each message in left; nil while the two are the same
	left := req.Messages
	for _, m := range some {
		if canSkip(req, left) {
			break
		}
		found, err := m.Match(ctx, Request{Messages: left, Args: req.Args})
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			continue
		}
		for _, hit := range found {
			if indices != nil {
				hit.Index = indices[hit.Index]
			}
			hits = append(hits, hit)
		}
		slices.SortFunc(hits, func(a, b Hit) int { return cmp.Compare(a.Index, b.Index) })
		left, indices = nil, indicesWithoutHit(hits, len(req.Messages))
		for _, i := range indices {
			left = append(left, req.Messages[i])
		}
	}
	return hits, nil
}

// indicesWithoutHit returns the indices below n that have no hit.
func indicesWithoutHit(hits []Hit, n int) []int {
	indices := make([]int, 0, n-len(hits))
	for i := range n {
		if len(hits) > 0 && hits[0].Index == i {
			hits = hits[1:]
		} else {
			indices = append(indices, i)
		}
	}
	return indices
}

type not struct{ m Matcher }

func (n not) Match(ctx context.Context, req Request) ([]Hit, error) {
	return stopAtFirst(ctx, req, n.matchAll)
}

func (n not) matchAll(ctx context.Context, req Request) ([]Hit, error) {
	found, err := n.m.Match(ctx, Request{Messages: req.Messages, Args: req.Args})
	if err != nil {
		return nil, err
	}
	var hits []Hit
	for i := range req.Messages {
		if len(found) == 0 || found[0].Index != i {
			hits = append(hits, Hit{Index: i})
			continue
		}
		if found[0].Err != nil {
			hits = append(hits, found[0])
		}
		found = found[1:]
	}
	return hits, nil
}

type matchFunc func(context.Context, Request) ([]Hit, error)

// stopAtFirst runs match on the whole request. With First, it runs it on one message at a time
// instead: an inner matcher can't know which message is the outer one's first hit, and would
// judge messages after it.
func stopAtFirst(ctx context.Context, req Request, match matchFunc) ([]Hit, error) {
	if !req.First || len(req.Messages) == 0 {
		return match(ctx, req)
	}
	for i := range req.Messages {
		if hits, err := matchFrom(ctx, match, req, i, i+1); err != nil || len(hits) > 0 {
			return hits, err
		}
	}
	return nil, nil
}

// matchFrom judges req.Messages[start:end]. The indices of its hits refer to all of
// req.Messages.
func matchFrom(ctx context.Context, match matchFunc, req Request, start, end int) ([]Hit, error) {
	req.Messages = req.Messages[start:end]
	hits, err := match(ctx, req)
	for i := range hits {
		hits[i].Index += start
	}
	return hits, err
}
