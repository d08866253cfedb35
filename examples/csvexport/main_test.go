package main

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/examples/internal/exampletest"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestEachMessageIsExportedOnceAcrossARestart(t *testing.T) {
	url, program, folder := backends.URL(t), exampletest.Build(t), filepath.Join(t.TempDir(), "exports")
	b := testbed.Open(t, url)
	orders := testbed.Topic(t, b, 1)
	start := func() *exampletest.Run {
		return exampletest.Start(t, program, []string{"WAYBILL_BROKER=" + url}, "-topic", orders, "-every", "50ms", "-dir", folder)
	}
	exported := func(run *exampletest.Run, exports int) {
		run.Until("an export", func() bool { return strings.Count(run.Output(), " rows to ") >= exports })
	}

	first := append(testbed.Numbers(0, 25), "<Order>\n\t\"a\", b\n</Order>")
	testbed.PutValues(t, b, orders, 0, first...)
	run := start()
	exported(run, 1)
	testbed.PutValues(t, b, orders, 0, "=1+1")
	exported(run, 2)
	run.Stop()

	testbed.PutValues(t, b, orders, 0, "while it was down")
	run = start()
	exported(run, 1)
	run.Stop()

	var values []string
	for _, path := range expect.Must(filepath.Glob(filepath.Join(folder, orders+"-*.csv")))(t) { // two, at midnight
		rows := expect.Must(csv.NewReader(strings.NewReader(string(expect.Must(os.ReadFile(path))(t)))).ReadAll())(t)
		for _, row := range rows[1:] {
			values = append(values, row[slices.Index(rows[0], "value")])
		}
	}
	expect.Equal(t, values, append(first, "'=1+1", "while it was down"))
}
