// Package abi is the host's side of version 1 of the ABI, which
// docs/abi.md specifies. Compiled modules depend on every name and number here.
package abi

// Prefix starts the name of every export, and carries the ABI's version.
const (
	Prefix     = "waybill_v1_"
	AnyVersion = "waybill_v"
)

// What a guest exports.
const (
	Memory     = "memory"
	Initialize = "_initialize"
	Describe   = Prefix + "describe"
	Reserve    = Prefix + "reserve"
	Judge      = Prefix + "judge"
	FieldNames = Prefix + "field_names"
)

// What a guest may import, besides a part of WASI.
const (
	HostModule = "waybill_v1"
	Field      = "field"
	JSON       = "json"
	Emit       = "emit"
)

// A Status is what Judge returns.
type Status uint32

// The statuses. Matched and Failed refer to the message at the cursor.
const (
	Done Status = iota
	Matched
	Failed
	BadArguments
)

// Nil is the length of bytes that are absent, as opposed to empty.
const Nil = 1<<32 - 1
