package consumer

import (
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// A run is consecutive messages of one track that are fetched and not yet delivered.
type run struct {
	track    *track
	messages []broker.Message
	payloads [][]byte // one for each message, if a trigger's matcher picked them
	next     int64    // the offset after all that the run covers
	bytes    int64    // what it counts for while a handler's queue has it
}

// skip passes over the first n messages.
func (r *run) skip(n int) {
	r.cut(n)
	r.track.deliver(nil, r.resume())
}

// take delivers the first n messages.
func (r *run) take(n int) run {
	taken := r.cut(n)
	taken.next = r.resume()
	r.track.deliver(taken.messages, taken.next)
	return taken
}

func (r *run) cut(n int) run {
	front := run{track: r.track, messages: r.messages[:n:n]}
	r.messages = r.messages[n:]
	if r.payloads != nil {
		front.payloads, r.payloads = r.payloads[:n:n], r.payloads[n:]
	}
	return front
}

// resume is the first offset that is still to be delivered.
func (r *run) resume() int64 {
	if len(r.messages) > 0 {
		return r.messages[0].Offset
	}
	return r.next
}

// portion covers the run's messages, of which there must be some.
func (r *run) portion() portion {
	return portion{r.track, span{r.messages[0].Offset, r.messages[len(r.messages)-1].Offset + 1}}
}

// A buffer holds runs in the order in which they were fetched.
type buffer []run

// add appends r. One without messages takes no room, however long a matcher finds nothing.
func (b *buffer) add(r run) {
	if len(r.messages) > 0 {
		*b = append(*b, r)
		return
	}
	for i := len(*b) - 1; i >= 0; i-- {
		if last := &(*b)[i]; last.track == r.track {
			last.next = r.next
			return
		}
	}
	r.skip(0)
}

// front returns the first run that has messages under a live lease, or nil.
func (b *buffer) front() *run {
	for len(*b) > 0 {
		r := &(*b)[0]
		if !r.track.lease.Revoked() {
			if len(r.messages) > 0 {
				return r
			}
			r.skip(0)
		}
		*r, *b = run{}, (*b)[1:]
	}
	return nil
}

// rotate sends the track that was served to the back, so that small batches take from each partition in turn.
func (b *buffer) rotate(served *track) {
	if len(*b) < 2 || (*b)[0].track != served {
		return
	}
	behind := make([]run, 0, 4)
	*b = slices.DeleteFunc(*b, func(r run) bool {
		if r.track == served {
			behind = append(behind, r)
		}
		return r.track == served
	})
	*b = append(*b, behind...)
}

// fit returns how many messages the limits allow, and whether they, not the buffer, are the bound.
func (b *buffer) fit(limits Limits) (count int, full bool) {
	bytes := 0
	for i := range *b {
		r := &(*b)[i]
		if r.track.lease.Revoked() {
			continue
		}
		n := min(len(r.messages), limits.MaxMessages-count)
		if limits.MaxBytes > 0 {
			over := slices.IndexFunc(r.messages[:n], func(m broker.Message) bool {
				bytes += m.Size()
				return bytes > limits.MaxBytes
			})
			if over >= 0 {
				return max(count+over, 1), true
			}
		}
		if count += n; count == limits.MaxMessages {
			return count, true
		}
	}
	return count, limits.MaxBytes > 0 && bytes == limits.MaxBytes
}
