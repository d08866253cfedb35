package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/jsonline"
	"github.com/waybill-go/waybill/table"
)

// letterHeader has an exported letter's place, and begins the names of the headers with its other
// facts. They are headers so that the row is an ordinary one, as consume writes and send reads.
const letterHeader = "waybill-letter"

var letterColumns = []any{"letter", "set_aside", "group", "original", "key", "bytes", "attempts", "reason"}

func letterCells(l *consumer.Letter) []any {
	o := &l.Original
	key, reason := fmt.Sprintf("%.64s", keyText(o)), fmt.Sprintf("%.200s", l.Reason)
	return []any{l.Place, string(jsonline.AppendTime(nil, l.SetAside)), l.Group, o.Place(), key, o.Size(), l.Attempts, reason}
}

func (a *app) exportLetter(l *consumer.Letter) error {
	row := l.Original
	row.Headers = append(slices.Clip(row.Headers),
		broker.Header{Key: letterHeader, Value: []byte(l.Place)},
		broker.Header{Key: letterHeader + "-time", Value: jsonline.AppendTime(nil, l.SetAside)},
		broker.Header{Key: letterHeader + "-group", Value: []byte(l.Group)},
		broker.Header{Key: letterHeader + "-attempts", Value: strconv.AppendInt(nil, int64(l.Attempts), 10)},
		broker.Header{Key: letterHeader + "-reason", Value: []byte(l.Reason)},
	)
	return a.printObject(func(line *jsonline.Encoder) { line.Message(&row) })
}

// readEditedLetters returns the rows of an export by their letters' places.
func (a *app) readEditedLetters(name string, schemas resolver) (map[string]broker.Message, error) {
	edits := map[string]broker.Message{}
	return edits, a.withFile(name, func(r io.Reader) error {
		err := table.ReadJSONL(r, func(_ int, row broker.Message) error {
			place, found := row.Header(letterHeader)
			if !found {
				return fmt.Errorf("the row has no %s header: edit what --dry-run --format jsonl writes", letterHeader)
			}
			if _, twice := edits[string(place)]; twice {
				return fmt.Errorf("the letter %q is there twice", place)
			}
			row.Headers = slices.DeleteFunc(row.Headers, func(h broker.Header) bool {
				return h.Key == letterHeader || strings.HasPrefix(h.Key, letterHeader+"-")
			})
			err := schemas.encodeAgain(&row)
			edits[string(place)] = row
			return err
		})
		if err == nil && len(edits) == 0 { // as after a pipe's first command has failed
			return errors.New("it has no letter")
		}
		return err
	})
}
