package main

import (
	"io"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/waybill-go/waybill/internal/testbed"
)

func TestATransactionOutlastsInputThatComesAfterItsIDHasExpired(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	cluster := testbed.Must(kfake.NewCluster(kfake.NumBrokers(1), kfake.BrokerConfigs(map[string]string{"transactional.id.expiration.ms": "3000"})))(t)
	t.Cleanup(cluster.Close)
	s := shellOn(t, "kafka://"+cluster.ListenAddrs()[0])
	cmd, admin := s.command("send --topic $T --transactional --lines -"), testbed.Admin(t, s.url)
	var output strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = nil, &output, &output
	input := testbed.Must(cmd.StdinPipe())(t)
	testbed.OK(t, cmd.Start())
	ids := func() int { return len(testbed.Must(admin.ListTransactions(t.Context(), nil, nil))(t)) }
	testbed.Eventually(t, "the ids are taken", func() bool { return ids() > 0 })
	testbed.Eventually(t, "the ids have expired", func() bool { return ids() == 0 })
	testbed.Must(io.WriteString(input, "a\nb\n"))(t)
	testbed.OK(t, input.Close())
	if err := cmd.Wait(); err != nil {
		t.Fatal(err, output.String())
	}
	testbed.Equal(t, testbed.Values(s.stored()), []string{"a", "b"})
}
