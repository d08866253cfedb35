package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/jsonline"
	"github.com/waybill-go/waybill/sender/outbox"
)

// parkedSettleCmd is "waybill parked settle". It ends outbox.ErrInDoubt.
type parkedSettleCmd struct {
	Destination *string `placeholder:"D" help:"The batch's destination, if several are in doubt."`
	serviceFlags
	IDs       bool `xor:"verdict" name:"ids" help:"Only print each message's topic and waybill-outbox-id, to look for elsewhere."`
	Sent      bool `xor:"verdict" help:"Don't look: it was published, so delete its rows. If it wasn't, they are lost."`
	SendAgain bool `xor:"verdict" help:"Don't look: have the relay send it. If it was published, it is doubled."`
}

func (c *parkedSettleCmd) Run(a *app, p *parkedCmd) error {
	return p.withBoxes(a, []string{outboxName}, func(boxes []*box) error {
		o := boxes[0].outbox
		doubts, err := o.InDoubt(a.ctx)
		if err != nil {
			return err
		}
		matching := slices.DeleteFunc(slices.Clone(doubts), func(d outbox.Doubt) bool { return c.Destination != nil && d.Destination != *c.Destination })
		switch {
		case len(doubts) == 0:
			return errors.New("no batch is in doubt")
		case len(matching) != 1:
			var names []string
			for _, d := range doubts {
				names = append(names, d.Destination)
			}
			return usage("give --destination, with one of those that have a batch in doubt: %q", names)
		}
		return c.settle(a, o, matching[0])
	})
}

func (c *parkedSettleCmd) settle(a *app, o *outbox.Outbox, d outbox.Doubt) (err error) {
	fmt.Fprintln(a.stderr, describeDoubt(d))
	published := c.Sent
	switch {
	case c.IDs:
		return ignoreClosedPipe(a.buffered(func(a *app) error { return printDoubtfulIDs(a, d) }))
	case c.Sent || c.SendAgain:
		err = o.ResolveFor(a.ctx, d.Destination, published)
	default:
		published, err = c.search(a, o, d)
	}
	switch {
	case errors.Is(err, outbox.ErrNoProof):
		return fmt.Errorf("%w\nNothing has changed. Check the broker, or ask the topic's consumers about the ids that --ids prints, and then give --sent or --send-again", err)
	case err != nil:
		return err
	case published:
		_, err = fmt.Fprintln(a.stdout, "Settled as published: its rows are deleted. Start the relay again.")
	default:
		_, err = fmt.Fprintln(a.stdout, "Settled as not published: the relay will send it. Start the relay again.")
	}
	return ignoreClosedPipe(err)
}

func (c *parkedSettleCmd) search(a *app, o *outbox.Outbox, d outbox.Doubt) (published bool, err error) {
	dial, err := c.dialer(a)
	if err != nil {
		return false, err
	}
	err = a.withBroker(dial, func(b broker.Broker) (err error) {
		published, err = o.Settle(a.ctx, b, d.Destination)
		return err
	})
	return published, err
}

func (c *parkedSettleCmd) dialer(a *app) (dialer, error) {
	switch {
	case c.serviceFlags == serviceFlags{}:
		dial, _, err := a.producerSettings() // the relay's, which may read its topics
		return dial, err
	case c.Service == "":
		return nil, usage("--services needs --service")
	}
	file, err := c.load(a)
	if err != nil {
		return nil, err
	}
	service, err := file.Service(c.Service)
	if err != nil {
		return nil, err
	}
	return service.Connect, nil
}

func printDoubtfulIDs(a *app, d outbox.Doubt) error {
	for _, topic := range slices.Sorted(maps.Keys(d.IDs)) {
		for _, id := range d.IDs[topic] {
			if err := a.printObject(func(line *jsonline.Encoder) { line.Text("topic", topic); line.Text("id", id) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func describeDoubt(d outbox.Doubt) string {
	count := 0
	for _, ids := range d.IDs {
		count += len(ids)
	}
	return fmt.Sprintf("The relay of destination %q has stopped at a batch in doubt: %d messages for %q, written %s ago.",
		d.Destination, count, slices.Sorted(maps.Keys(d.IDs)), age(d.Since))
}

// mentionDoubts is for the list, where an operator looks first when messages don't arrive.
func mentionDoubts(a *app, boxes []*box) error {
	for _, b := range boxes {
		if b.outbox == nil {
			continue
		}
		doubts, err := b.outbox.InDoubt(a.ctx)
		if err != nil {
			return err
		}
		for _, d := range doubts {
			fmt.Fprintln(a.stderr, describeDoubt(d), `Run "waybill parked settle".`)
		}
	}
	return nil
}
