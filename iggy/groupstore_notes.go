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

// A note is a short text that is committed with an offset, like the metadata of a Kafka commit. Its
// mark has a scope, a serial number and the text. The scope is a partition or wholeTopic. A mark can't
// be renamed, so a new one is added before the old one is deleted, and the higher serial number wins.
const (
	noteMark   = "waybill-note-v1"
	wholeTopic = "all"
)

// A storedNote is the content of one note mark.
type storedNote struct {
	scope  string
	serial uint64
	text   string
}

// markText writes a space for each slash, because "/../" can't be in the HTTP path that deletes the
// mark.
func (n storedNote) markText() string {
	return fmt.Sprintf("%s.%d.%s", n.scope, n.serial, strings.ReplaceAll(n.text, "/", " "))
}

func scopeOf(id int32) string { return strconv.Itoa(int(id)) }

func checkNote(text string) error {
	if len(text) > broker.MaxNoteBytes || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("the note %q isn't up to %d bytes of ASCII without spaces", text, broker.MaxNoteBytes)
	}
	return nil
}

// storedNotes returns the notes in the loaded marks.
func (g *groupStore) storedNotes() (notes []storedNote) {
	for _, mark := range g.marks(noteMark) {
		scope, rest, _ := strings.Cut(mark, ".")
		number, text, _ := strings.Cut(rest, ".")
		if serial, err := strconv.ParseUint(number, 10, 64); err == nil {
			notes = append(notes, storedNote{scope, serial, strings.ReplaceAll(text, " ", "/")})
		}
	}
	return notes
}

// noteOf returns a partition's note, going by the loaded marks.
func (g *groupStore) noteOf(id int32) string {
	var newest storedNote
	for _, n := range g.storedNotes() {
		if (n.scope == wholeTopic || n.scope == scopeOf(id)) && n.serial >= newest.serial {
			newest = n
		}
	}
	return newest.text
}

// storeNotes writes the notes that differ from the stored ones. If every partition is given a note,
// the first partition's is stored for the whole topic, so that a note that they share takes one mark.
func (g *groupStore) storeNotes(ctx context.Context, topic topicInfo, notes map[int32]string) error {
	if len(notes) == 0 {
		return nil
	}
	if err := g.loadMarks(ctx); err != nil {
		return err
	}
	ids := slices.Sorted(maps.Keys(notes))
	differs := func(id int32) bool { return g.noteOf(id) != notes[id] }
	if len(ids) == len(topic.Partitions) && slices.ContainsFunc(ids, differs) {
		if err := g.replaceNote(ctx, wholeTopic, notes[ids[0]]); err != nil {
			return err
		}
	}
	for _, id := range ids {
		if differs(id) {
			if err := g.replaceNote(ctx, scopeOf(id), notes[id]); err != nil {
				return err
			}
		}
	}
	return nil
}

// replaceNote adds the mark for a scope's new note, and then deletes the marks that it replaces. An
// empty note needs a mark only to override the whole topic's.
func (g *groupStore) replaceNote(ctx context.Context, scope, text string) error {
	var outdated []storedNote
	replacement, overrides := storedNote{scope, 1, text}, false
	for _, n := range g.storedNotes() {
		replacement.serial = max(replacement.serial, n.serial+1)
		if scope == wholeTopic || n.scope == scope {
			outdated = append(outdated, n)
		} else if n.scope == wholeTopic {
			overrides = true
		}
	}
	if text != "" || overrides {
		if err := g.addMark(ctx, noteMark, replacement.markText()); err != nil {
			return fmt.Errorf("store a note: %w", err)
		}
	}
	for _, n := range outdated {
		if err := g.removeMark(ctx, noteMark, n.markText()); err != nil {
			return fmt.Errorf("delete a note: %w", err)
		}
	}
	return nil
}
