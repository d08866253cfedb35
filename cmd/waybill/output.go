package main

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/waybill-go/waybill/internal/jsonline"
	"github.com/waybill-go/waybill/sender"
)

// printJSON writes v as one line of JSON.
func (a *app) printJSON(v any) error {
	var line bytes.Buffer
	jsonline.AppendValue(&line, v)
	_, err := line.WriteTo(a.stdout)
	return err
}

// printObject writes a line with the fields that f writes.
func (a *app) printObject(f func(*jsonline.Encoder)) error {
	var line bytes.Buffer
	jsonline.AppendObject(&line, f)
	_, err := line.WriteTo(a.stdout)
	return err
}

// syncOutput flushes standard output to the disk if it is a file. Call it before a commit, so that a
// crash can't lose rows that are committed.
func (a *app) syncOutput() error {
	if file, ok := a.stdout.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file.Sync()
		}
	}
	return nil
}

// printable escapes control characters, which a terminal would act on. Errors and tables quote text
// from files and messages.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

var oneLine = strings.NewReplacer("\n", `\n`, "\t", `\t`)

// printTable writes rows in aligned columns. The first row is the header.
func (a *app) printTable(rows [][]any) error {
	w := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, value := range row {
			cells[i] = printable(oneLine.Replace(fmt.Sprint(value)))
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return w.Flush()
}

func newLogger(out io.Writer, debug bool) *slog.Logger {
	options := &slog.HandlerOptions{Level: slog.LevelInfo}
	if debug {
		options.Level = slog.LevelDebug
	}
	return slog.New(slog.NewTextHandler(out, options))
}

func writeReceipt(line *jsonline.Encoder, r sender.Receipt) {
	line.Place(r.Topic, r.Partition, r.Offset, r.Time)
	line.Bytes("key", r.Key)
}
