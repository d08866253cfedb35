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
	maxFrontBytes = 256 << 10
	maxFrontLines = 100
)

// columns says where a table's header row is, and what it holds.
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

// findColumns passes over what stands above the header row, such as a title. That row also
// shows the separator, for which a spreadsheet takes its locale's.
func findColumns(front []byte) (columns, error) {
	separators := []byte(",;\t|")
	if named := separatorLine.FindSubmatch(front); named != nil {
		separators = append([]byte{named[1][0]}, separators...)
	}
	starts := []int{0}
	for _, end := range lineEnds.FindAllIndex(front, maxFrontLines-1) {
		starts = append(starts, end[1])
	}
	for i, start := range starts {
		candidates := separators
		if bytes.HasPrefix(bytes.TrimLeft(front[start:], " "), []byte(textLayout.start)) {
			candidates = append(slices.Clone(separators), ' ')
		}
		for _, separator := range candidates {
			cells, err := newCellReader(bytes.NewReader(front[start:]), separator).row()
			if errors.Is(err, errZeroByte) {
				return columns{}, fmt.Errorf("line %d: %w", i+1, err)
			}
			if c, ok := columnsOf(cells); ok && err == nil {
				c.start, c.line, c.separator = start, i+1, separator
				return c, nil
			}
		}
	}
	return columns{}, fmt.Errorf("line 1: want JSON objects, or a header row with topic, partition and offset in the first %d lines", maxFrontLines)
}

func columnsOf(cells []string) (c columns, isHeader bool) {
	column := func(name string) int {
		return slices.IndexFunc(cells, func(cell string) bool { return strings.EqualFold(strings.TrimSpace(cell), name) })
	}
	c = columns{width: len(cells), topic: column("topic"), partition: column("partition"), offset: column("offset"), timestamp: column("timestamp")}
	return c, min(c.topic, c.partition, c.offset) >= 0
}
