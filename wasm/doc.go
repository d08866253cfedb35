// Package wasm runs matchers and transforms that are compiled to WebAssembly, in a sandbox.
//
// A module sees the messages and arguments that it is given, a clock and random
// numbers. It has no files, network or environment, and its time, memory, stack
// and output are limited; see [Config]. A message on which it traps or exceeds
// a limit fails alone, and the module goes on with a new instance.
//
// As usual in WebAssembly, the host is this program, and the guest is the code in the module.
//
// Write modules with package guest, with the Rust crate in wasm/rust, or in
// any language from docs/abi.md.
package wasm

// The files, in the order in which a module meets them:
//
//	load.go      reads a module, checks it, and has internal/meter add fuel counting
//	compile.go   compiles it with wazero
//	link.go      checks its exports, and provides its imports
//	module.go    the Module that users hold
//	swappable.go replaces a Module that is in use; swappable_args.go first checks the new one
//	watch.go     follows a file, with watch_file.go
//	match.go     collects a matcher's hits
//	transform.go collects a transform's outputs, in the blocks of arena.go
//	run.go       cuts a request into batches, and finds the message that broke an instance
//	pool.go      lends instances to calls
//	instance.go  one running copy of a module; its memory comes from internal/guestmem
//	calls.go     calls the guest's exports; internal/abi has the layout of a batch
//	limits.go    stops a guest that is out of time, stack or memory
//	crash.go     explains a trap or a panic, with internal/crash
//
// emit.go, fields.go, wasi.go, assemblyscript.go and output.go are the host functions that a guest may call.
