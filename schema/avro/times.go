package avro

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

const (
	secondsPerDay = 24 * 60 * 60
	// RFC 3339 has the years 0 to 9999.
	firstSecond, endSecond = -62167219200, 253402300800
	localLayout            = time.DateOnly + "T" + time.TimeOnly
)

// powersOfTen has the units in a second, for each scale.
var powersOfTen = [...]int64{0: 1, 3: 1e3, 6: 1e6, 9: 1e9}

var timeForms = [...]struct{ layout, example string }{
	date:           {time.DateOnly, "2027-01-04"},
	timeOfDay:      {time.TimeOnly, "14:00:00.123"},
	timestamp:      {time.RFC3339, "2027-01-04T14:00:00.123Z"},
	localTimestamp: {localLayout, "2027-01-04T14:00:00.123"},
}

var errHasDate = errors.New("the time has a date, and the field keeps only the time of day")

// appendTimeJSON appends a stored time as a string, or as its number if the string's form can't hold it.
func (n *node) appendTimeJSON(out []byte, stored int64) []byte {
	unit := powersOfTen[n.scale]
	seconds, fraction := stored/unit, stored%unit
	if fraction < 0 {
		seconds, fraction = seconds-1, fraction+unit
	}
	if n.logical == date {
		seconds *= secondsPerDay
	}
	if seconds < firstSecond || seconds >= endSecond || n.logical == timeOfDay && uint64(seconds) >= secondsPerDay {
		return strconv.AppendInt(out, stored, 10)
	}
	// Only RFC 3339 has a fast path in package time, so the other forms are cut from it.
	var buffer [len(time.RFC3339)]byte
	text := time.Unix(seconds, 0).UTC().AppendFormat(buffer[:0], time.RFC3339)[:len(localLayout)]
	out = append(out, '"')
	switch n.logical {
	case date:
		return append(append(out, text[:len(time.DateOnly)]...), '"')
	case timeOfDay:
		text = text[len(time.DateOnly+"T"):]
	}
	out = append(out, text...)
	point := len(out)
	out = strconv.AppendInt(out, unit+fraction, 10)
	out[point] = '.' // in place of the leading 1
	if n.logical == timestamp {
		out = append(out, 'Z')
	}
	return append(out, '"')
}

// parseTime returns the number to store for a time's text.
func (n *node) parseTime(text []byte) (int64, error) {
	form := timeForms[n.logical]
	t, err := time.Parse(form.layout, string(text))
	if err != nil {
		return 0, fmt.Errorf("the string isn't a %s such as %s", n, form.example)
	}
	// Package time drops the digits after the ninth.
	if point := bytes.IndexAny(text, ".,"); point >= 0 {
		for i := point + 1; i < len(text) && text[i]-'0' < 10; i++ {
			if i-point > n.scale && text[i] != '0' {
				return 0, n.tooFine()
			}
		}
	}
	return n.fromTime(t)
}

func (n *node) tooFine() error {
	return fmt.Errorf("the time is finer than a %s holds; truncate it first", n)
}

// fromTime returns the number to store for t. All but a timestamp take t's wall clock.
func (n *node) fromTime(t time.Time) (int64, error) {
	seconds := t.Unix()
	if n.logical != timestamp {
		_, offset := t.Zone()
		seconds += int64(offset)
	}
	switch n.logical {
	case date:
		if seconds%secondsPerDay != 0 {
			return 0, n.tooFine()
		}
		seconds /= secondsPerDay
	case timeOfDay:
		// These are the dates of a parsed time of day, of the zero time, and of a decoded time of day.
		if year := t.Year(); t.YearDay() != 1 || year != 0 && year != 1 && year != 1970 {
			return 0, errHasDate
		}
		hour, minute, second := t.Clock()
		seconds = int64(hour*3600 + minute*60 + second)
	}
	return n.fromParts(seconds, int64(t.Nanosecond()))
}

// fromParts returns whole times n's unit, plus the nanoseconds in that unit.
func (n *node) fromParts(whole, nanoseconds int64) (int64, error) {
	unit := powersOfTen[n.scale]
	if nanoseconds%(1e9/unit) != 0 {
		return 0, n.tooFine()
	}
	fraction := nanoseconds / (1e9 / unit)
	if whole < 0 && fraction > 0 { // with the same sign, neither part overflows unless the sum does
		whole, fraction = whole+1, fraction-unit
	}
	stored := whole*unit + fraction
	if stored/unit != whole || n.kind == kindInt && stored != int64(int32(stored)) {
		return 0, codec.ErrRange
	}
	return stored, nil
}
