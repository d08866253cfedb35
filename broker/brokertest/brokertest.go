// Package brokertest is the conformance suite for a broker.Broker. A backend's
// own test calls Run against a real server.
package brokertest

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// A Harness is how the suite reaches the backend under test.
type Harness struct {
	// Open makes a new connection, always to the same server. The suite closes it.
	Open func(t *testing.T) broker.Broker
	// CreateTopic is needed only for a backend that is no broker.TopicCreator.
	CreateTopic func(t *testing.T, topic broker.Topic)
	// OpenLossy is Open on a network that can lose a reply: after lose(value), the
	// next request with a message of that value reaches the server, and its connection is
	// cut before the answer. If it is nil, that test is skipped.
	OpenLossy func(t *testing.T) (b broker.Broker, lose func(value []byte))
	// DeleteTopic returns once the topic is gone. If it is nil, those tests are skipped.
	DeleteTopic func(t *testing.T, topic string)
	// DeleteMessages deletes all that a partition has, as retention would, and may
	// first add some of its own. If it is nil, that test is skipped.
	DeleteMessages func(t *testing.T, p broker.Partition)
	// LimitMessages has the server refuse a topic's messages above a size. If it is nil, that test is skipped.
	LimitMessages func(t *testing.T, topic string, bytes int)
}

// Run runs the suite in parallel subtests. It creates topics and groups whose
// names start with "brokertest-", and leaves them behind.
func Run(t *testing.T, h Harness) {
	for name, test := range map[string]func(*suite){
		"MessagesSurviveUnchanged":         messagesSurviveUnchanged,
		"OrderIsKept":                      orderIsKept,
		"Routing":                          routing,
		"RefusedSendsAreNotStored":         refusedSendsAreNotStored,
		"LostReply":                        lostReply,
		"ARefusalLeavesNoHole":             aRefusalLeavesNoHole,
		"ALostReplyLeavesNoHole":           aLostReplyLeavesNoHole,
		"CloseDeliversAndEnds":             closeDeliversAndEnds,
		"BoundsAndTimes":                   boundsAndTimes,
		"CreateAndListTopics":              createAndListTopics,
		"StartOffsets":                     startOffsets,
		"ChosenPartitions":                 chosenPartitions,
		"PatternsAndLateTopics":            patternsAndLateTopics,
		"ReceivedBytesAreKept":             receivedBytesAreKept,
		"FetchWaitsAndWakes":               fetchWaitsAndWakes,
		"CloseEndsFetch":                   closeEndsFetch,
		"BadSubscriptionsAreRefused":       badSubscriptionsAreRefused,
		"CommitAndResume":                  commitAndResume,
		"CommitFromOutside":                commitFromOutside,
		"RebalanceFencesTheOldOwner":       rebalanceFencesTheOldOwner,
		"IdleMemberHoldsUpNoRebalance":     idleMemberHoldsUpNoRebalance,
		"AGroupHasOneReaderPerPartition":   aGroupHasOneReaderPerPartition,
		"AMemberKnowsTheOthersPartitions":  aMemberKnowsTheOthersPartitions,
		"NotesAreKept":                     notesAreKept,
		"DeletedMessagesAreAGap":           deletedMessagesAreAGap,
		"ARemadeTopicIsReadFromItsStart":   aRemadeTopicIsReadFromItsStart,
		"APositionNamesItsLog":             aPositionNamesItsLog,
		"ADeletedTopicDisturbsNoOther":     aDeletedTopicDisturbsNoOther,
		"WhatALostLogHeldIsReported":       whatALostLogHeldIsReported,
		"AFetchKeepsItsBound":              aFetchKeepsItsBound,
		"NewReadersBeginAnywhere":          newReadersBeginAnywhere,
		"DoneIsClosedWhenALeaseEnds":       doneIsClosedWhenALeaseEnds,
		"APauseHoldsUpNoOtherPartition":    aPauseHoldsUpNoOtherPartition,
		"PausesLeaveNoHole":                pausesLeaveNoHole,
		"AResumeWakesFetch":                aResumeWakesFetch,
		"APausedMemberCommitsAndHandsOver": aPausedMemberCommitsAndHandsOver,
		"MessagesDeletedInAPauseAreAGap":   messagesDeletedInAPauseAreAGap,
		"ALogLostInAPauseIsAGap":           aLogLostInAPauseIsAGap,
		"Transactions":                     transactions,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 90*time.Second)
			t.Cleanup(cancel)
			s := &suite{T: t, harness: h, ctx: ctx}
			s.broker = s.open()
			test(s)
		})
	}
}

// A suite is one test's connection and helpers.
type suite struct {
	*testing.T
	harness Harness
	ctx     context.Context
	broker  broker.Broker
}

func (s *suite) open() broker.Broker {
	b := s.harness.Open(s.T)
	s.Cleanup(func() { s.ok(b.Close(s.ctx)) })
	return b
}

func (s *suite) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *suite) is(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("got error %v, want %v", err, want)
	}
}

func newName() string { return "brokertest-" + strings.ToLower(rand.Text()[:12]) }

func (s *suite) topic(partitions int) string {
	s.Helper()
	name := newName()
	s.create(name, partitions)
	return name
}

func (s *suite) create(name string, partitions int) {
	s.Helper()
	if topic := (broker.Topic{Name: name, Partitions: partitions}); s.harness.CreateTopic != nil {
		s.harness.CreateTopic(s.T, topic)
	} else {
		s.ok(broker.CreateTopic(s.ctx, s.broker, topic))
	}
}

// produce sends all the messages at once, and returns their results.
func (s *suite) produce(route broker.Route, messages []broker.Message) []error {
	s.Helper()
	errs, done := make([]error, len(messages)), make(chan struct{}, len(messages))
	for i := range messages {
		s.broker.Produce(&messages[i], route, func(err error) { errs[i] = err; done <- struct{}{} })
	}
	for range messages {
		select {
		case <-done:
		case <-s.ctx.Done():
			s.Fatal("a produced message got no callback")
		}
	}
	return errs
}

func (s *suite) store(route broker.Route, messages []broker.Message) {
	s.Helper()
	s.ok(errors.Join(s.produce(route, messages)...))
}

// put stores each letter of values as a message in one partition.
func (s *suite) put(topic string, partition int32, values string) {
	s.Helper()
	var messages []broker.Message
	for _, value := range []byte(values) {
		messages = append(messages, broker.Message{Topic: topic, Value: []byte{value}})
	}
	s.store(broker.Route{Partition: &partition}, messages)
}
