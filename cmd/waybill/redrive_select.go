package main

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/waybill-go/waybill/consumer"
)

// letterFlags select dead letters. A letter must pass all that are given.
type letterFlags struct {
	Key         []string `sep:"none" placeholder:"K" help:"Only letters with this key. Repeatable."`
	Reason      *string  `placeholder:"TEXT" help:"Only letters whose reason contains this."`
	Since       *instant `placeholder:"TIME|AGE" help:"Only letters set aside at or after a time such as 2026-03-01T12:00:00Z, or an age such as 2h."`
	Until       *instant `placeholder:"TIME|AGE" help:"Only letters set aside before it."`
	FailedGroup *string  `placeholder:"G" help:"Only letters that this group failed on."`
	Letter      []string `sep:"none" placeholder:"PARTITION@OFFSET" help:"Only the letter at this place of the dead-letter topic. Repeatable."`
}

// An instant is the value of a flag that takes a time, or how long ago that was.
type instant struct{ at time.Time }

func (i *instant) UnmarshalText(text []byte) (err error) {
	if age, err := time.ParseDuration(string(text)); err == nil && age > 0 {
		i.at = time.Now().Add(-age)
		return nil
	}
	if i.at, err = time.Parse(time.RFC3339, string(text)); err != nil {
		return usage("want a time with its zone, such as 2026-03-01T12:00:00Z, or an age such as 2h")
	}
	return nil
}

func (f *letterFlags) selects() bool {
	return len(f.Key)+len(f.Letter) > 0 || f.Reason != nil || f.Since != nil || f.Until != nil || f.FailedGroup != nil
}

var placeInTopic = regexp.MustCompile(`^\d+@\d+$`)

// check refuses flags that can't be meant, and puts the topic before each place that lacks it.
func (f *letterFlags) check(topic string) error {
	switch {
	case f.Reason != nil && *f.Reason == "":
		return usage("--reason is empty, which would select every letter")
	case f.Since != nil && f.Until != nil && !f.Since.at.Before(f.Until.at):
		return usage("--since must be earlier than --until")
	}
	for i, given := range f.Letter {
		place := strings.TrimPrefix(given, topic+"/")
		if !placeInTopic.MatchString(place) {
			return usage("--letter %q is no place in %s: want one such as 0@17, as --dry-run lists them", given, topic)
		}
		f.Letter[i] = topic + "/" + place
	}
	return nil
}

func (f *letterFlags) match(l *consumer.Letter) bool {
	key := keyText(&l.Original)
	return (len(f.Key) == 0 || key != nil && slices.Contains(f.Key, string(key))) &&
		(f.Reason == nil || strings.Contains(l.Reason, *f.Reason)) &&
		(f.Since == nil || !l.SetAside.Before(f.Since.at)) &&
		(f.Until == nil || l.SetAside.Before(f.Until.at)) &&
		(f.FailedGroup == nil || l.Group == *f.FailedGroup) &&
		(len(f.Letter) == 0 || slices.Contains(f.Letter, l.Place))
}
