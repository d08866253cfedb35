// Package waybill is the root of an SDK that sends, consumes and awaits messages
// on Apache Kafka and Apache Iggy. It has no code of its own.
//
// Open a broker with package broker and a backend such as kafka. Send with
// sender, read with consumer, and serve many waits with await. Matchers come
// from matchers, or as sandboxed WebAssembly from wasm. docs/design.md has the map.
package waybill
