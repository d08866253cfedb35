// Package headers names the headers of ours that a pipe must not pass on as they are.
package headers

const (
	// OutboxID is outbox.IDHeader.
	OutboxID = "waybill-outbox-id"
	// Redrive marks a message that was sent back for one group. docs/deadletters.md specifies
	// it. It is short, since the message may only just have fitted its topic.
	Redrive = "waybill-redrive"
)
