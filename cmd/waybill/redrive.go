package main

import (
	"cmp"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/jsonline"
	"github.com/waybill-go/waybill/sender"
)

// redriveCmd is "waybill redrive". It sends dead letters back to their original topics.
type redriveCmd struct {
	Topic string `required:"" placeholder:"T" help:"The dead-letter topic."`
	Group string `placeholder:"G" help:"Remembers which letters have gone back. Default: waybill-redrive."`
	gapFlag
}

func (c *redriveCmd) Run(a *app) error {
	dial, _, err := a.producerSettings()
	if err != nil {
		return err
	}
	return a.withBroker(dial, func(b broker.Broker) error {
		count, stop := a.progress(true)
		defer stop()
		var outputErr error
		printReceipt := func(letter consumer.DeadLetter, r sender.Receipt) {
			count.Add(1)
			outputErr = cmp.Or(outputErr, a.printObject(func(line *jsonline.Encoder) {
				writeReceipt(line, r)
				line.Text("reason", letter.Reason)
			}))
		}
		_, err := consumer.Redrive(a.ctx, b, consumer.RedriveConfig{Topic: c.Topic, Group: c.Group, AcceptGap: c.AcceptGap, Sent: printReceipt})
		return cmp.Or(err, outputErr)
	})
}
