package iggy

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-go/waybill/broker"
)

// A note mark has a partition or wholeTopic, a serial number and the note. A name can't
// be changed, so a new note is added before the old one goes, and the higher number wins.
const (
	noteMark   = "waybill-note-v1"
	wholeTopic = "all"
)

type note struct {
	scope  string
	serial uint64
	text   string
}

// mark has a space for each slash, as "/../" can't be in the path that deletes it.
func (n note) mark() string {
	return fmt.Sprintf("%s.%d.%s", n.scope, n.serial, strings.ReplaceAll(n.text, "/", " "))
}

func scopeOf(id int32) string { return strconv.Itoa(int(id)) }

func checkNote(text string) error {
	if len(text) > broker.MaxNoteBytes || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("the note %q isn't up to %d bytes of ASCII without spaces", text, broker.MaxNoteBytes)
	}
	return nil
}

// notes returns the listed notes.
func (l *ledger) notes() (notes []note) {
	for _, mark := range l.marks(noteMark) {
		scope, rest, _ := strings.Cut(mark, ".")
		number, text, _ := strings.Cut(rest, ".")
		if serial, err := strconv.ParseUint(number, 10, 64); err == nil {
			notes = append(notes, note{scope, serial, strings.ReplaceAll(text, " ", "/")})
		}
	}
	return notes
}

// noteOf returns a partition's listed note.
func (l *ledger) noteOf(id int32) string {
	var newest note
	for _, n := range l.notes() {
		if (n.scope == wholeTopic || n.scope == scopeOf(id)) && n.serial >= newest.serial {
			newest = n
		}
	}
	return newest.text
}

// setNotes writes the notes that differ from the stored ones. If each partition is given
// one, the lowest's becomes the topic's, so that a note that they share takes one mark.
func (l *ledger) setNotes(ctx context.Context, topic topicInfo, notes map[int32]string) error {
	if len(notes) == 0 {
		return nil
	}
	if err := l.list(ctx); err != nil {
		return err
	}
	ids := slices.Sorted(maps.Keys(notes))
	differs := func(id int32) bool { return l.noteOf(id) != notes[id] }
	if len(ids) == len(topic.Partitions) && slices.ContainsFunc(ids, differs) {
		if err := l.replaceNote(ctx, wholeTopic, notes[ids[0]]); err != nil {
			return err
		}
	}
	for _, id := range ids {
		if differs(id) {
			if err := l.replaceNote(ctx, scopeOf(id), notes[id]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *ledger) replaceNote(ctx context.Context, scope, text string) error {
	var outdated []note
	fresh, overrides := note{scope, 1, text}, false
	for _, n := range l.notes() {
		fresh.serial = max(fresh.serial, n.serial+1)
		if scope == wholeTopic || n.scope == scope {
			outdated = append(outdated, n)
		} else if n.scope == wholeTopic {
			overrides = true
		}
	}
	if text != "" || overrides {
		if err := l.add(ctx, noteMark, fresh.mark()); err != nil {
			return fmt.Errorf("store a note: %w", err)
		}
	}
	for _, n := range outdated {
		if err := l.remove(ctx, noteMark, n.mark()); err != nil {
			return fmt.Errorf("delete a note: %w", err)
		}
	}
	return nil
}
