package fetch

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// updateWorkers keeps one worker running for each server that we fetch from. A worker's partitions are fixed,
// so it is restarted when they change. The caller holds r.mu, here and for the other methods in this file.
func (r *Reader) updateWorkers() {
	for node, w := range r.workers {
		if w.moved.Load() || r.ctx.Err() != nil {
			r.stopWorker(node)
		}
	}
	if r.ctx.Err() != nil {
		return
	}
	idle := map[int32]map[broker.Partition]*cursor{}
	for p, c := range r.cursors {
		if c.worker != nil || !c.started || c.unconfirmed || c.leader.Node == rpc.NoLeader {
			continue
		}
		node := c.node()
		if idle[node] == nil {
			idle[node] = map[broker.Partition]*cursor{}
		}
		idle[node][p] = c
	}
	var before *worker
	for _, node := range shuffled(slices.Collect(maps.Keys(idle))) {
		if w := r.workers[node]; w != nil {
			r.stopWorker(node)
			maps.Copy(idle[node], w.cursors)
		}
		before = r.startWorker(node, idle[node], before)
		r.workers[node] = before
	}
}

func (r *Reader) stopWorkerOf(c *cursor) {
	if c.worker != nil {
		r.stopWorker(c.worker.node)
	}
}

// stopWorker returns once the node's worker has ended, after which its cursors may be changed.
func (r *Reader) stopWorker(node int32) {
	w := r.workers[node]
	w.cancel()
	w.ended.Wait()
	for _, c := range w.cursors {
		c.worker = nil
	}
	delete(r.workers, node)
}

func shuffled[T any](s []T) []T {
	rand.Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
	return s
}
