package client

import (
	"context"
	"encoding/json"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/kafka/kafkago"
	"github.com/waybill-go/waybill/test/chaos/history"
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

	// Cut and Withhold are for the broker, and these for the database.
	CutDatabase      Command = "cut database"
	WithholdDatabase Command = "withhold database"
	CutCommit        Command = "cut commit" // once: close a connection in place of the reply to its commit
)

// A network carries one client's connections to the brokers.
type network struct{ *faultnet.Net }

func (c *client) followCommands(commands *json.Decoder) {
	for command := Command(""); commands.Decode(&command) == nil; {
		switch command {
		case Cut:
			c.network.Down()
		case Withhold:
			c.network.Withhold()
		case Slow:
			c.slow.Store(true)
		case CutDatabase:
			c.databaseNet.Down()
		case WithholdDatabase:
			c.databaseNet.Withhold()
		case CutCommit:
			c.databaseNet.LoseReplyTo([]byte("commit\x00"))
		case Heal:
			c.network.Heal()
			c.databaseNet.Heal()
			c.slow.Store(false)
			c.healed.Store(true)
		}
	}
}

func (c *client) recordLostCommits(ctx context.Context) {
	for recorded := 0; wait.Sleep(ctx, tick) == nil; {
		for ; recorded < c.databaseNet.Lost(); recorded++ {
			c.Record(history.Event{Kind: history.CommitLost})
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
