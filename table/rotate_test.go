package table_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/internal/testbed"
	"github.com/waybill-go/waybill/table"
)

func TestRotateKeepsEveryRow(t *testing.T) {
	for _, format := range []table.Format{table.JSONL, table.CSV, table.Text} {
		path := filepath.Join(t.TempDir(), "rows")
		read := func(path string) string { return string(testbed.Must(os.ReadFile(path))(t)) }
		testbed.OK(t, os.WriteFile(path, []byte("\uFEFF"+render(format, sample[:1])), 0o600))
		f := testbed.Must(table.OpenFile(path, format))(t)
		for i := 1; i < len(sample); i++ {
			testbed.OK(t, f.Rotate())
			testbed.OK(t, f.Write(sample[i:i+1]))
			testbed.Equal(t, []string{read(path + ".old"), read(path)}, []string{render(format, sample[:i]), render(format, sample[i:i+1])})
		}

		testbed.OK(t, os.WriteFile(path+".old", []byte("somebody's notes"), 0o600))
		testbed.Says(t, f.Rotate(), "can't append")
		testbed.Equal(t, read(path), render(format, sample[len(sample)-1:]))
		testbed.OK(t, f.Close())
	}
}

func TestRotateKeepsRowsThatEndInACarriageReturn(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rows")
	testbed.OK(t, os.WriteFile(path, []byte(strings.ReplaceAll(render(table.CSV, sample[1:]), "\n", "\r")), 0o600))
	f := testbed.Must(table.OpenFile(path, table.CSV))(t)
	defer f.Close()
	testbed.OK(t, f.Rotate())
	kept := strings.ReplaceAll(string(testbed.Must(os.ReadFile(path+".old"))(t)), "\r", "\n")
	testbed.Equal(t, kept, render(table.CSV, sample[1:])+"\n")
}
