package kafka

import "unsafe"

// header is the layout that broker.Header and kgo.RecordHeader share.
type header interface {
	~struct {
		Key   string
		Value []byte
	}
}

// castHeaders converts a slice of headers without a copy, which saves an allocation for each message that has
// headers. Go converts between the two struct types but not between slices of them. The constraint makes the
// compiler check the layouts: if either type changes, this no longer builds.
func castHeaders[To, From header](headers []From) []To {
	if len(headers) == 0 {
		return nil
	}
	return unsafe.Slice((*To)(unsafe.Pointer(&headers[0])), len(headers))
}
