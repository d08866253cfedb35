package fetch

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/logs"
)

// route keeps one source running for each server that has some of the partitions.
// The caller holds r.mu, as for all in this file.
func (r *Reader) route() {
	for node, s := range r.running {
		if s.rerouted.Load() || r.life.Err() != nil {
			r.halt(node)
		}
	}
	if r.life.Err() != nil {
		return
	}
	idle := map[int32]map[broker.Partition]*cursor{}
	for p, c := range r.cursors {
		if c.source != nil || !c.started || c.leader.Node == logs.NoLeader {
			continue
		}
		node := c.node()
		if idle[node] == nil {
			idle[node] = map[broker.Partition]*cursor{}
		}
		idle[node][p] = c
	}
	var before *source
	for _, node := range shuffled(slices.Collect(maps.Keys(idle))) {
		if s := r.running[node]; s != nil {
			r.halt(node)
			maps.Copy(idle[node], s.cursors)
		}
		before = r.startSource(node, idle[node], before)
		r.running[node] = before
	}
}

func (r *Reader) haltSourceOf(c *cursor) {
	if c.source != nil {
		r.halt(c.source.node)
	}
}

func (r *Reader) halt(node int32) {
	s := r.running[node]
	s.cancel()
	s.ended.Wait()
	for _, c := range s.cursors {
		c.source = nil
	}
	delete(r.running, node)
}

func shuffled[T any](s []T) []T {
	rand.Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
	return s
}
