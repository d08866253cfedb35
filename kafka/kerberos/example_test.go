package kerberos_test

import (
	"fmt"

	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/kafka/kerberos"
)

func ExampleNew() {
	login, err := kerberos.New(kerberos.Config{Principal: "orders@EXAMPLE.COM", TicketCache: "/run/orders/krb5cc"})
	if err != nil {
		fmt.Println(err)
		return
	}
	cfg := kafka.Config{Brokers: []string{"kafka.example.com:9092"}, SASL: kafka.SASL{Custom: login}} // for kafka.Open
	fmt.Println(cfg.SASL.Custom.Name())
	// Output: GSSAPI
}
