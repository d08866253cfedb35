package client

import (
	"context"
	"encoding/json"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/kafka/kafkago"
	"github.com/waybill-go/waybill/test/faultnet"
)

// A Command changes a client's network or its pace.
type Command string

// The commands. The others last until Heal.
const (
	Cut      Command = "cut"      // close every connection, and refuse new ones
	Withhold Command = "withhold" // let requests through, and hold back the replies
	Slow     Command = "slow"     // handle messages far more slowly than they come
	Heal     Command = "heal"
)

// A network carries all of one client's connections.
type network struct{ *faultnet.Net }

func (c *client) followCommands(commands *json.Decoder, n network) {
	for command := Command(""); commands.Decode(&command) == nil; {
		switch command {
		case Cut:
			n.Down()
		case Withhold:
			n.Withhold()
		case Slow:
			c.slow.Store(true)
		case Heal:
			n.Heal()
			c.slow.Store(false)
		}
	}
}

func (n network) open(ctx context.Context, rawURL string) (broker.Broker, error) {
	u, err := broker.ParseURL(rawURL)
	if err != nil {
		return nil, err
	}
	if u.Scheme == "kafka" || u.Scheme == "kafkago" {
		cfg, err := kafka.ConfigFromURL(u)
		if err != nil {
			return nil, err
		}
		cfg.Dial = n.Dial
		if u.Scheme == "kafkago" {
			return kafkago.Open(ctx, kafkago.Config{Config: cfg})
		}
		return kafka.Open(ctx, cfg)
	}
	cfg, err := iggy.ConfigFromURL(u)
	if err != nil {
		return nil, err
	}
	cfg.Dial = n.Dial
	return iggy.Open(ctx, cfg)
}
