package kerberos

import (
	"errors"
	"time"

	"golang.org/x/crypto/cryptobyte"
)

var errNotACache = errors.New("it is not a ticket cache of version 3 or 4, or is cut short")

// parseCache returns the ticket-granting ticket that lasts longest in a ticket cache of MIT's or Heimdal's.
// gokrb5's parser panics on a file that kinit is still writing.
func parseCache(data []byte) (best ticket, err error) {
	r := cacheReader{rest: data}
	version := r.number(2)
	if version == 0x0504 {
		r.bytes(r.number(2)) // the header
	} else if version != 0x0503 {
		return best, errNotACache
	}
	owner := r.principal()
	for !r.short && !r.rest.Empty() {
		t := ticket{client: r.principal(), server: r.principal()}
		if version == 0x0503 {
			r.number(2) // the key's type is there twice
		}
		t.key.KeyType = int32(r.number(2))
		t.key.KeyValue = r.counted()
		r.bytes(8) // when it was issued, and when it starts
		t.expires, t.renewUntil = r.time(), r.time()
		r.bytes(5)    // flags
		for range 2 { // the lists of addresses and of authorization data
			for n := r.number(4); n > 0 && !r.short; n-- {
				r.number(2)
				r.counted()
			}
		}
		encoded := r.counted()
		r.counted() // a second ticket, for user-to-user logins
		if !r.short && t.client == owner && t.server == grantingService(owner.realm, owner.realm) && t.expires.After(best.expires) {
			if t.wire.Unmarshal(encoded) != nil || len(t.wire.SName.NameString) == 0 {
				return ticket{}, errNotACache
			}
			best = t
		}
	}
	switch {
	case !best.expires.IsZero(): // another program may be adding an entry after it
		return best, nil
	case r.short:
		return best, errNotACache
	}
	return best, errors.New("it has no ticket-granting ticket")
}

// A cacheReader gives zero values once it has run short.
type cacheReader struct {
	rest  cryptobyte.String
	short bool
}

func (r *cacheReader) bytes(n uint32) (b []byte) {
	r.short = r.short || !r.rest.ReadBytes(&b, int(n))
	return b
}

func (r *cacheReader) number(size uint32) (n uint32) {
	for _, b := range r.bytes(size) {
		n = n<<8 | uint32(b)
	}
	return n
}

func (r *cacheReader) counted() []byte { return r.bytes(r.number(4)) }

func (r *cacheReader) time() time.Time { return time.Unix(int64(r.number(4)), 0) }

func (r *cacheReader) principal() principal {
	r.number(4) // the name's type
	count, realm := r.number(4), r.counted()
	var parts []string
	for ; count > 0 && !r.short; count-- {
		parts = append(parts, string(r.counted()))
	}
	return principalOf(parts, string(realm))
}
