// Package config reads Kafka settings from a Java properties file, in the
// config groups of IBM Sterling's Kafka sender:
//
//	kafka.cgrp.global.producer.bootstrap.servers=kafka-1:9092
//	kafka.cgrp.partner.producer.bootstrap.servers=partner.example.com:9093
//	kafka.cgrp.partner.producer.sasl.password=${PARTNER_PASSWORD}
//
// Keys have their Java or librdkafka names. Each is applied, ignored for a
// stated reason, or refused. A named group inherits nothing from global.
// docs/configuration.md lists the keys.
//
// # Files
//
// Load splits the file into lines by group and role. Producer and Consumer then ask a keyReader
// for each key that they apply, and report on the lines that nobody asked for.
//
//	properties.go, syntax.go  Load, and the syntax of a properties file
//	client_kind.go            whether a file was written for Java's client or for librdkafka
//	key_reader.go             typed access to one group's values
//	connection.go, producer.go, partitioner.go, consumer.go
//	                          the keys that are applied: add a new one here
//	tls.go, certificates.go   the ssl.* keys
//	sasl.go, oauth.go, kerberos.go, mskiam.go
//	                          the sasl.* keys
//	jaas.go, jaas_file.go     a JAAS line, and the file that can stand for one
//	registry*.go              the schema registry's keys, and Confluent's serializers
//	unapplied_keys.go         the keys that are ignored or refused, with the reasons
//	report.go, setting.go     the list of settings in effect
//	errors.go, print.go       errors with their lines, and printing without secrets
//
// internal/keynames has librdkafka's spellings of the keys.
package config
