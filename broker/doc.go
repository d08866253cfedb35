// Package broker is the contract between Waybill and a message log.
//
// Applications call [Open] and hand the [Broker] to the sender and consumer
// packages. Authors of a backend implement [Broker] and [Reader], and run the
// suite in package brokertest. A backend is thin: commit policy, awaiting and
// retries are written once, above it.
//
// What only some backends can do is an interface of its own: [Transactor], [Locator],
// [TopicCreator], [TopicLister] and [GroupMember]. [As] finds one, also through a [Wrapper].
package broker
