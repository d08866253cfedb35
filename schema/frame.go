package schema

import (
	"encoding/binary"
	"errors"
)

// A frame is a magic byte and an id. In Protobuf the message's indexes follow. It precedes
// the data, or is the value of a header.
const (
	magicNumber = 0
	magicGUID   = 1

	frameSize = 5 // with a number, and without indexes
)

var errBadFrame = errors.New("the schema's id is cut short, or of an unknown kind")

// parseFrame returns the id at the start of data, and what follows it.
func parseFrame(data []byte) (id schemaID, rest []byte, err error) {
	switch {
	case len(data) >= frameSize && data[0] == magicNumber:
		return schemaID{number: int32(binary.BigEndian.Uint32(data[1:]))}, data[frameSize:], nil
	case len(data) >= 17 && data[0] == magicGUID:
		return schemaID{byGUID: true, guid: [16]byte(data[1:])}, data[17:], nil
	}
	return id, nil, errBadFrame
}

func appendFrame(dst []byte, id schemaID, indexes []byte) []byte {
	return append(binary.BigEndian.AppendUint32(append(dst, magicNumber), uint32(id.number)), indexes...)
}
