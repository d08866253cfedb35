package main

import (
	"io"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestATransactionOutlastsInputThatComesAfterItsIDHasExpired(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	cluster := expect.Must(kfake.NewCluster(kfake.NumBrokers(1), kfake.BrokerConfigs(map[string]string{"transactional.id.expiration.ms": "3000"})))(t)
	t.Cleanup(cluster.Close)
	s := shellOn(t, "kafka://"+cluster.ListenAddrs()[0])
	cmd, admin := s.command("send --topic $T --transactional --lines -"), testbed.Admin(t, s.url)
	var output strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = nil, &output, &output
	input := expect.Must(cmd.StdinPipe())(t)
	expect.OK(t, cmd.Start())
	ids := func() int { return len(expect.Must(admin.ListTransactions(t.Context(), nil, nil))(t)) }
	expect.Eventually(t, "the ids are taken", func() bool { return ids() > 0 })
	expect.Eventually(t, "the ids have expired", func() bool { return ids() == 0 })
	expect.Must(io.WriteString(input, "a\nb\n"))(t)
	expect.OK(t, input.Close())
	if err := cmd.Wait(); err != nil {
		t.Fatal(err, output.String())
	}
	expect.Equal(t, testbed.Values(s.stored()), []string{"a", "b"})
}
