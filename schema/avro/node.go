package avro

import (
	"fmt"
	"strings"
)

// A kind is how a value is stored.
type kind uint8

// The scalars are in the order in which a union's branches are tried.
const (
	kindNull kind = iota
	kindBoolean
	kindEnum
	kindInt
	kindLong
	kindString
	kindDouble
	kindFloat
	kindBytes
	kindFixed
	kindArray
	kindMap
	kindRecord
	kindUnion
)

var kindNames = [...]string{
	"null", "boolean", "enum", "int", "long", "string", "double", "float", "bytes", "fixed", "array", "map", "record", "union",
}

// A logical is what a stored value means.
type logical uint8

const (
	plain logical = iota
	decimal
	bigDecimal      // bytes that hold the unscaled value and the scale
	variableDecimal // Debezium's record of the scale and the unscaled value
	uuid
	date
	timeOfDay
	timestamp
	localTimestamp
)

// logicalTypes also has the decimals of a second that each keeps.
var logicalTypes = map[string]struct {
	logical logical
	scale   int
}{
	"decimal":                {decimal, 0},
	"big-decimal":            {bigDecimal, 0},
	"uuid":                   {uuid, 0},
	"date":                   {date, 0},
	"time-millis":            {timeOfDay, 3},
	"time-micros":            {timeOfDay, 6},
	"timestamp-millis":       {timestamp, 3},
	"timestamp-micros":       {timestamp, 6},
	"timestamp-nanos":        {timestamp, 9},
	"local-timestamp-millis": {localTimestamp, 3},
	"local-timestamp-micros": {localTimestamp, 6},
	"local-timestamp-nanos":  {localTimestamp, 9},
}

// A node is a type in a schema. A recursive schema's nodes have cycles.
type node struct {
	kind        kind
	logical     logical
	name        string // the full name, or else the kind's
	logicalName string

	size             int // of a fixed
	precision, scale int // of a decimal; a time has a scale too

	symbols  []string // of an enum, as JSON
	fields   []field
	items    *node // of an array or a map
	branches []*node
	index    map[string]int // of the symbols, fields or branches by name
	choices                 // of a union

	// steps skip the fields, an item, or each branch.
	steps []step
	// empties is 0, or for a type that takes no bytes, the number of values that it is made of.
	empties int
	// height is how deep its values nest, leaving out recursion.
	height int
	// verify, in the copy of a tree that is made for a Go type, refuses a stored value that the type can't hold.
	verify func(stored []byte) error
}

type field struct {
	name        string
	member      string // as JSON, with a comma before it and a colon after it
	node        *node
	defaultJSON []byte // nil if there is no default
}

// isObject reports whether n's values are JSON objects.
func (n *node) isObject() bool {
	return n.kind == kindMap || n.kind == kindRecord && n.logical == plain
}

func (n *node) isTime() bool { return n.logical >= date }

func (n *node) isDecimal() bool { return n.logical >= decimal && n.logical <= variableDecimal }

// String describes n for an error.
func (n *node) String() string {
	switch {
	case n.logical != plain:
		return n.logicalName
	case n.kind == kindUnion:
		names := make([]string, len(n.branches))
		for i, branch := range n.branches {
			names[i] = branch.String()
		}
		return fmt.Sprintf("[%.300s]", strings.Join(names, ", "))
	case n.name != kindNames[n.kind]:
		return fmt.Sprintf("%s %.300s", kindNames[n.kind], n.name)
	}
	return n.name
}
