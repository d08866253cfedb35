package broker

// Caps is what differs between backends and their settings. The conformance suite tests each claim.
type Caps struct {
	// Balanced: the members of a group share its partitions. Otherwise a group
	// is only a name for stored offsets, and takes one reader at a time.
	Balanced bool
	// LongPoll: Fetch waits at the end of the log and wakes when a message
	// arrives. Otherwise it returns at once, and the caller sleeps.
	LongPoll bool
	// Idempotent: a retried send is never stored twice.
	Idempotent bool
	// Offsets: a stored message's offset is always known.
	Offsets bool
	// ClientTime: a message keeps the Time it was sent with. Otherwise the
	// server stamps it.
	ClientTime bool
	// Guards: Produce obeys Route.Guard. Otherwise a sender keeps its keys free of
	// holes by having one message of each in flight.
	Guards bool
	// Transactions: the backend is a Transactor. A wrapper that hides that still
	// passes this on, so a caller can tell.
	Transactions bool
	// TxNotes: a transaction stores Consumed.Notes, and the backend is a Locator. Otherwise a
	// key that waits for a retry in an exactly-once pipe holds up its partition.
	TxNotes bool

	// MaxMessageBytes is the size above which Produce refuses a message, or 0 if that is unknown.
	MaxMessageBytes int
	// Cluster is the same for Brokers that reach the same topics, or empty if it is unknown.
	Cluster string
	// System is the kind of server, as OpenTelemetry's messaging.system has it: "kafka" or "iggy".
	System string
	// Server is the address in the settings, as host or host:port. It is empty if they have several.
	Server string
}
