package table

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The header row must be within this much of the start.
const (
	maxHeadBytes = 256 << 10
	maxHeadLines = 100
)

// columns says where a table's header row is, and the index of each column that Positions needs.
type columns struct {
	start     int // the row's offset in the text
	line      int
	separator byte

	width, topic, partition, offset int
	timestamp                       int // -1 without that column
}

var (
	separatorLine = regexp.MustCompile(`(?i)^"?sep=([\t -~])`) // for Excel
	lineEnds      = regexp.MustCompile(`\r\n?|\n`)
)

// findColumns finds the header row in the head of a file, below any title. It tries each separator,
// since a spreadsheet saves with that of its locale.
func findColumns(head []byte) (columns, error) {
	separators := []byte(",;\t|")
	if named := separatorLine.FindSubmatch(head); named != nil {
		separators = append([]byte{named[1][0]}, separators...)
	}
	starts := []int{0}
	for _, end := range lineEnds.FindAllIndex(head, maxHeadLines-1) {
		starts = append(starts, end[1])
	}
	for i, start := range starts {
		candidates := separators
		if bytes.HasPrefix(bytes.TrimLeft(head[start:], " "), []byte(textLayout.start)) {
			candidates = append(slices.Clone(separators), ' ')
		}
		for _, separator := range candidates {
			cells, err := newCellReader(bytes.NewReader(head[start:]), separator).row()
			if errors.Is(err, errZeroByte) {
				return columns{}, fmt.Errorf("line %d: %w", i+1, err)
			}
			if c, ok := columnsOf(cells); ok && err == nil {
				c.start, c.line, c.separator = start, i+1, separator
				return c, nil
			}
		}
	}
	return columns{}, fmt.Errorf("line 1: want JSON objects, or a header row with topic, partition and offset in the first %d lines", maxHeadLines)
}

func columnsOf(cells []string) (c columns, isHeader bool) {
	column := func(name string) int {
		return slices.IndexFunc(cells, func(cell string) bool { return strings.EqualFold(strings.TrimSpace(cell), name) })
	}
	c = columns{width: len(cells), topic: column("topic"), partition: column("partition"), offset: column("offset"), timestamp: column("timestamp")}
	return c, min(c.topic, c.partition, c.offset) >= 0
}
