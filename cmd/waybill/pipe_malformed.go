package main

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/jsonpath"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/xmldoc"
)

// A malformedCounter is an XML or JSON filter that counts the values which it can't parse. They are no
// match, so without it a truncated order would leave no trace.
type malformedCounter struct {
	filter      matchers.Matcher
	isMalformed func(*broker.Message) bool

	mu    sync.Mutex
	count int
	first string
	next  map[broker.Partition]int64 // after the last that was counted, since a message can come again
}

// countMalformed puts a counter in place of the first of f's filters that parses the value.
func (f filterFlags) countMalformed(filters []matchers.Matcher) *malformedCounter {
	c := &malformedCounter{isMalformed: isMalformedXML, next: map[broker.Partition]int64{}}
	if len(f.JSONPath) > 0 {
		c.isMalformed = isMalformedJSON
	}
	if i := len(filters) - len(f.JSONPath) - len(f.XPath); i < len(filters) {
		c.filter, filters[i] = filters[i], c
	}
	return c
}

func isMalformedXML(m *broker.Message) bool {
	doc, err := xmldoc.Parse(m.Value)
	if err == nil {
		doc.Release()
	}
	return errors.Is(err, xmldoc.ErrMalformed)
}

func isMalformedJSON(m *broker.Message) bool {
	if m.Schema() != nil {
		return false
	}
	_, err := jsonpath.Parse(m.Value)
	return errors.Is(err, jsonpath.ErrMalformed)
}

func (c *malformedCounter) Match(ctx context.Context, req matchers.Request) ([]matchers.Hit, error) {
	hits, err := c.filter.Match(ctx, req)
	if err != nil {
		return nil, err
	}
	rest := hits
	for i := range req.Messages {
		if len(rest) > 0 && rest[0].Index == i {
			rest = rest[1:]
		} else if m := &req.Messages[i]; len(m.Value) > 0 && c.isMalformed(m) {
			c.add(m)
		}
	}
	return hits, nil
}

func (c *malformedCounter) add(m *broker.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.count == 0 {
		c.first = m.Place()
	}
	if p := (broker.Partition{Topic: m.Topic, ID: m.Partition}); m.Offset >= c.next[p] {
		c.next[p] = m.Offset + 1
		c.count++
	}
}

func (c *malformedCounter) report(log *slog.Logger) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.count > 0 {
		log.Warn("skipped messages that the filter can't parse", "malformed", c.count, "first", c.first)
	}
}
