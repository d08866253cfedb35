package table_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/table"
	"github.com/waybill-go/waybill/test/expect"
)

func TestRotateKeepsEveryRow(t *testing.T) {
	for _, format := range []table.Format{table.JSONL, table.CSV, table.Text} {
		path := filepath.Join(t.TempDir(), "rows")
		read := func(path string) string { return string(expect.Must(os.ReadFile(path))(t)) }
		expect.OK(t, os.WriteFile(path, []byte("\uFEFF"+render(format, sample[:1])), 0o600))
		f := expect.Must(table.OpenFile(path, format))(t)
		for i := 1; i < len(sample); i++ {
			expect.OK(t, f.Rotate())
			expect.OK(t, f.Write(sample[i:i+1]))
			expect.Equal(t, []string{read(path + ".old"), read(path)}, []string{render(format, sample[:i]), render(format, sample[i:i+1])})
		}

		expect.OK(t, os.WriteFile(path+".old", []byte("somebody's notes"), 0o600))
		expect.Says(t, f.Rotate(), "can't append")
		expect.Equal(t, read(path), render(format, sample[len(sample)-1:]))
		expect.OK(t, f.Close())
	}
}

func TestRotateKeepsRowsThatEndInACarriageReturn(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rows")
	expect.OK(t, os.WriteFile(path, []byte(strings.ReplaceAll(render(table.CSV, sample[1:]), "\n", "\r")), 0o600))
	f := expect.Must(table.OpenFile(path, table.CSV))(t)
	defer f.Close()
	expect.OK(t, f.Rotate())
	kept := strings.ReplaceAll(string(expect.Must(os.ReadFile(path+".old"))(t)), "\r", "\n")
	expect.Equal(t, kept, render(table.CSV, sample[1:])+"\n")
}
