package main

import (
	"os"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/waybill-go/waybill/test/expect"
)

func TestEachCommandHasAFileOfItsNameAndIsInTheManual(t *testing.T) {
	manual := string(expect.Must(os.ReadFile("../../docs/cli.md"))(t))
	for _, command := range kong.Must(new(commands), kong.Vars{"version": ""}).Model.Children {
		source := string(expect.Must(os.ReadFile(command.Name + ".go"))(t))
		if declaration := "type " + command.Name + "Cmd struct"; !strings.Contains(source, declaration) {
			t.Errorf("%s.go has no %q", command.Name, declaration)
		}
		if !strings.Contains(manual, "waybill "+command.Name) {
			t.Errorf("docs/cli.md doesn't show waybill %s", command.Name)
		}
	}
}
