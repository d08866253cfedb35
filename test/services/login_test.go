package services_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/kafka/kafkago"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkaserver"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestADelegationTokenLogsInToKafka(t *testing.T) {
	expect.Env(t, testbed.KafkaEnv)
	expect.Long(t)
	t.Parallel()
	server := expect.Must(kafkaserver.Start(context.WithoutCancel(t.Context()), t.TempDir(), "delegation.token.secret.key=test-only"))(t)
	t.Cleanup(server.Kill)
	settings := func(user, password, more string) kafka.Config {
		path := filepath.Join(t.TempDir(), "client.properties")
		expect.OK(t, os.WriteFile(path, fmt.Appendf(nil, `bootstrap.servers=%s
security.protocol=SASL_SSL
ssl.truststore.location=%s
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username=%q password=%q %s;`,
			server.Login, filepath.ToSlash(server.Certs.CA), user, password, more), 0o600))
		return expect.Must(expect.Must(config.Load(path))(t).Producer(""))(t).Kafka
	}
	owner := settings(kafkaserver.User, kafkaserver.Password, "")
	admin := expect.Must(kadm.NewOptClient(kgo.SeedBrokers(server.Login), kgo.DialTLSConfig(owner.TLS),
		kgo.SASL(scram.Auth{User: owner.SASL.User, Pass: owner.SASL.Password}.AsSha512Mechanism())))(t)
	defer admin.Close()
	token := expect.Must(admin.CreateDelegationToken(expect.Context(t), kadm.CreateDelegationToken{}))(t)
	hmac := base64.StdEncoding.EncodeToString(token.HMAC)

	k := settings(token.TokenID, hmac, `tokenauth="true"`)
	expect.Eventually(t, "the broker knows the token", func() bool {
		b, err := kafka.Open(expect.Context(t), k)
		return err == nil && testbed.Closing(t, b) != nil
	})
	testbed.Closing(t, expect.Must(kafkago.Open(expect.Context(t), kafkago.Config{Config: k}))(t))
	_, err := kafka.Open(expect.Context(t), settings(token.TokenID, hmac, "tokenauth=false"))
	expect.Is(t, err, broker.ErrAuth)
}
