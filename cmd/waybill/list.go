package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/waybill-go/waybill/internal/jsonline"
)

// A listRow has a form for each --format.
type listRow interface {
	cells() []any
	writeSummary(*jsonline.Encoder)
}

// tablePage is how many rows are aligned with each other, and so held in memory.
const tablePage = 1000

// printList prints the rows that each adds, however many they are. An empty list has no header.
func (f formatFlag) printList(a *app, header []any, each func(add func(listRow) error) error) error {
	return a.buffered(func(a *app) error {
		if f.Format == "jsonl" {
			return each(func(r listRow) error { return a.printObject(r.writeSummary) })
		}
		var page [][]any
		err := each(func(r listRow) error {
			if page == nil {
				page = append(page, header)
			}
			if page = append(page, r.cells()); len(page) < tablePage {
				return nil
			}
			defer func() { page = page[:0] }()
			return a.printTable(page)
		})
		return cmp.Or(err, a.printTable(page))
	})
}

// buffered calls write with an app whose standard output has a buffer.
func (a *app) buffered(write func(*app) error) error {
	out, buffered := bufio.NewWriterSize(a.stdout, 64<<10), *a
	buffered.stdout = out
	return cmp.Or(write(&buffered), out.Flush())
}

// ignoreClosedPipe is for a command that only reads, where "| head" is no failure.
func ignoreClosedPipe(err error) error {
	if _, isOutput := errors.AsType[*fs.PathError](err); isOutput && errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}

// keyCell quotes a key that could be mistaken for another, or for none.
func keyCell(key []byte) string {
	if key == nil {
		return "-"
	}
	text := shorten(string(key), 48)
	if quoted := strconv.Quote(text); text == "" || text == "-" || strings.Contains(text, " ") || len(quoted) != len(text)+2 {
		text = quoted
	}
	return noFormula(text)
}

// noFormula puts single quotes around a cell that a spreadsheet would run, if the list were pasted into one.
// A spreadsheet may drop double quotes.
func noFormula(cell string) string {
	if first, _ := utf8.DecodeRuneInString(strings.TrimPrefix(cell, `"`)); strings.ContainsRune("=+-@＝＋－＠'", first) {
		return "'" + cell + "'"
	}
	return cell
}

// shorten cuts text after about limit bytes.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	end := limit
	for end > limit-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "..."
}

func age(since time.Time) string {
	switch d := max(time.Since(since), 0); { // the database's clock may be ahead
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	}
}
