package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/table"
)

// parkedRetryCmd is "waybill parked retry".
type parkedRetryCmd struct {
	IDs []parkedID `arg:"" name:"id" optional:"" help:"Such as inbox:12 or outbox:7."`
	All bool       `help:"Retry all that pass the filters."`
	parkedFilter
}

func (c *parkedRetryCmd) Run(a *app, p *parkedCmd) error {
	names, err := c.boxes()
	switch {
	case err != nil:
		return err
	case c.All == (len(c.IDs) > 0):
		return usage("give either ids or --all")
	case c.All:
		return p.withBoxes(a, names, func(boxes []*box) error { return c.retryAll(a, boxes) })
	case c.isSet():
		return usage("filters go with --all, and not with ids")
	}
	return p.withRows(a, c.IDs, func(rows []parkedRow) error {
		return changeRows(a, rows, "Retrying", func(b *box, ids []int64) error { return b.Retry(a.ctx, ids...) })
	})
}

// changeRows changes the rows of each box in one transaction, and says so.
func changeRows(a *app, rows []parkedRow, did string, change func(*box, []int64) error) error {
	for len(rows) > 0 {
		b, ids, held := rows[0].box, []int64{}, int64(0)
		rows = slices.DeleteFunc(rows, func(r parkedRow) bool {
			if r.box == b {
				ids, held = append(ids, r.number), held+r.held
			}
			return r.box == b
		})
		if err := change(b, ids); err != nil {
			return err
		}
		fmt.Fprintf(a.stderr, "%s %d in the %s, with %d held to follow.\n", did, len(ids), b.name, held)
	}
	return nil
}

// retryChunk keeps each transaction short, since a relay or an inbox may wait for it.
const retryChunk = 1000

func (c *parkedRetryCmd) retryAll(a *app, boxes []*box) error {
	for _, b := range boxes {
		var ids []int64
		err := c.each(a, []*box{b}, func(r *parkedRow) error { ids = append(ids, r.number); return nil })
		if err != nil {
			return err
		}
		total := 0
		for chunk := range slices.Chunk(ids, retryChunk) {
			retried, err := retryStillParked(a, b, chunk)
			if total += retried; err != nil {
				return fmt.Errorf("after %d of %d: %w", total, len(ids), err)
			}
		}
		fmt.Fprintf(a.stderr, "Retrying %d in the %s.\n", total, b.name)
	}
	return nil
}

// retryStillParked passes over rows that have gone through since they were listed, as an inbox's can at any time.
func retryStillParked(a *app, b *box, ids []int64) (retried int, err error) {
	switch err := b.Retry(a.ctx, ids...); {
	case err == nil:
		return len(ids), nil
	case !errors.Is(err, sqlstore.ErrNotParked):
		return 0, err
	case len(ids) == 1:
		return 0, nil
	}
	first, err := retryStillParked(a, b, ids[:len(ids)/2])
	if err == nil {
		retried, err = retryStillParked(a, b, ids[len(ids)/2:])
	}
	return first + retried, err
}

// parkedDiscardCmd is "waybill parked discard". It has no --all, so that nothing is deleted that wasn't named.
type parkedDiscardCmd struct {
	IDs []parkedID `arg:"" name:"id" help:"Such as inbox:12 or outbox:7."`
	Yes bool       `help:"Do it. Without this, it only shows what would be deleted."`
}

func (c *parkedDiscardCmd) Run(a *app, p *parkedCmd) error {
	return p.withRows(a, c.IDs, func(rows []parkedRow) error {
		if !c.Yes {
			page, toStderr := [][]any{parkedHeader}, &app{stdout: a.stderr}
			for _, r := range rows {
				page = append(page, r.cells())
			}
			return cmp.Or(toStderr.printTable(page),
				usage("nothing was discarded. To delete these for good, and let the later messages of their keys go on without them, add --yes"))
		}
		// The output is the last copy, so it is written first.
		var err error
		for i := 0; err == nil && i < len(rows); i++ {
			err = rows[i].printMessage(a, &rows[i].message)
		}
		if err = cmp.Or(err, a.syncOutput()); err != nil {
			return fmt.Errorf("nothing was discarded: %w", err)
		}
		return changeRows(a, rows, "Discarded", func(b *box, ids []int64) error { return b.Discard(a.ctx, ids...) })
	})
}

// parkedReplaceCmd is "waybill parked replace".
type parkedReplaceCmd struct {
	ID              parkedID `arg:"" help:"Such as inbox:12 or outbox:7."`
	File            string   `arg:"" optional:"" help:"The message as show prints it; - is standard input. --topic needs none."`
	Value           bool     `help:"The file is only the value, byte for byte. All else stays."`
	Topic           string   `placeholder:"T" help:"Send this one message of the outbox to another topic."`
	MaxMessageBytes uint32   `placeholder:"N" help:"The largest message that the outbox's broker takes. Default: 1 MiB."`
}

func (c *parkedReplaceCmd) Run(a *app, p *parkedCmd) error {
	if c.ID.box == inboxName && (c.Topic != "" || c.MaxMessageBytes != 0) {
		return usage("--topic and --max-message-bytes are for the outbox")
	}
	if c.File == "" && (c.Topic == "" || c.Value) {
		return usage("give a file, or only --topic")
	}
	// The file comes first, so that the row isn't read long before it is changed.
	m, err := c.read(a)
	if err != nil {
		return err
	}
	schemas, err := a.resolver()
	if err != nil {
		return err
	}
	return p.withRow(a, c.ID, func(r parkedRow) error {
		if r.isDamaged() && (c.Value || m.Value == nil) {
			return fmt.Errorf("%s is damaged: give the whole message as JSON, with its key and value", c.ID)
		}
		if err := c.checkIsFor(&r, &m); err != nil {
			return withFileName(c.File, err)
		}
		if c.File == "" {
			m.Value = r.message.Value
		}
		if c.File == "" || c.Value {
			m.Headers, m.Time = r.message.Headers, r.message.Time
		}
		m.Topic = cmp.Or(c.Topic, r.message.Topic)
		if err := encodeLike(schemas, &r.message, &m); err != nil {
			return withFileName(c.File, err)
		}
		if len(m.Headers) == 0 && slices.ContainsFunc(r.message.Headers, func(h broker.Header) bool { return h.Key != outbox.IDHeader }) {
			a.log.Warn("the file has no headers, so the message loses its own")
		}
		return changeRows(a, []parkedRow{r}, "Replaced", func(b *box, _ []int64) error { return b.Replace(a.ctx, r.number, m) })
	})
}

// encodeLike encodes an edit with the schemas that it names. A plain value gets the parked one's schema.
func encodeLike(schemas resolver, parked, edit *broker.Message) error {
	if edit.Schemas == nil && edit.Value != nil && parked.Framed() && json.Valid(edit.Value) {
		if schemas.registry == nil {
			return errors.New("the parked value has a schema, and this one is plain JSON: " + registryHint)
		}
		if err := schemas.resolve(parked); err != nil {
			return err
		}
		edit.Schemas = &broker.Schemas{Value: parked.Schema()}
		edit.Headers = slices.DeleteFunc(slices.Clone(edit.Headers), func(h broker.Header) bool { return h.Key == broker.ValueSchemaHeader })
	}
	return schemas.encodeAgain(edit)
}

// read returns the file's one message, or with --value one that has only a value. Without a file it is empty.
func (c *parkedReplaceCmd) read(a *app) (m broker.Message, err error) {
	if c.File == "" {
		return broker.Message{Partition: table.Absent}, nil
	}
	if c.Value {
		if m.Value, err = a.readFile(c.File); err == nil && len(m.Value) == 0 { // as after a pipe's first command has failed
			err = withFileName(c.File, errors.New(`it is empty; for an empty value, give the message as JSON with "value": ""`))
		}
		return m, err
	}
	count := 0
	err = a.withFile(c.File, func(r io.Reader) error {
		err := table.ReadJSONL(r, func(_ int, row broker.Message) error { m = row; count++; return nil })
		switch {
		case err != nil:
			return fmt.Errorf("%w\nWant the message as show prints it. If the file is only the value, add --value", err)
		case count != 1:
			return fmt.Errorf("it has %d messages, want one", count)
		}
		return nil
	})
	return m, err
}

// checkIsFor refuses the file of another row, and edits that would be ignored. The box checks the key.
func (c *parkedReplaceCmd) checkIsFor(r *parkedRow, m *broker.Message) error {
	if c.Value {
		var row broker.Message
		_ = table.ReadJSONL(bytes.NewReader(m.Value), func(_ int, first broker.Message) error { row = first; return io.EOF }) // most values are no row
		if row.Topic == r.message.Topic {
			return errors.New("it is a whole message as show prints it: leave out --value")
		}
		return nil
	}
	fileID, fileHasID := m.Header(outbox.IDHeader)
	rowID, rowHasID := r.message.Header(outbox.IDHeader)
	switch otherTopic := m.Topic != "" && m.Topic != r.message.Topic && m.Topic != c.Topic; {
	case fileHasID && rowHasID && !bytes.Equal(fileID, rowID):
		return fmt.Errorf("its %s is not that of %s, so it is another message", outbox.IDHeader, c.ID)
	case otherTopic && r.box.outbox != nil:
		return fmt.Errorf("its topic is %q, and that of %s is %q: to send it there, add --topic", m.Topic, c.ID, r.message.Topic)
	case otherTopic, r.box.outbox == nil && m.Offset != table.Absent && m.Offset != r.message.Offset:
		return fmt.Errorf("it is another message than %s, which is %s", c.ID, r.message.Place())
	case m.Partition != table.Absent && (r.partition == nil || *r.partition != m.Partition):
		return fmt.Errorf("its partition is not that of %s, and can't be changed", c.ID)
	}
	return nil
}
