package main

import (
	"strings"
	"testing"

	"github.com/waybill-go/waybill/test/expect"
)

func TestAMisplacedSecretIsNeverPrinted(t *testing.T) {
	expect.Long(t)
	s := newShell(t)
	for line, says := range map[string]string{
		"consume kafka://shop:hunter2@127.0.0.1:1":                    "give it to --broker",
		"send --topic $T iggy://127.0.0.1:1/s?token=hunter2":          "give it to --broker",
		"consume --topic $T --group=KAFKA://shop:hunter2@127.0.0.1:1": "give it to --broker",
		"consume --topic kafka://shop:hunter2,hunter2@127.0.0.1:1":    "give it to --broker",
		"config --brokr kafka://shop:hunter2@127.0.0.1:1":             "give it to --broker",
		"kafak://shop:hunter2@127.0.0.1:1":                            "unexpected argument",
		"consume shop:hunter2@127.0.0.1:1":                            "unexpected argument",
		"consume --topic $T password=hunter2":                         "unexpected argument",
		"consume --topic $T --password=hunter2":                       "unknown flag",
		"config --properties https://shop:hunter2@127.0.0.1:1/f":      "shop:(hidden)@",
		"send --topic $T https://127.0.0.1:1/f?api_key=hunter2":       "api_key=(hidden)",
		"send --topic $T --header Authorization:hunter2":              "no =",
		"config --broker kafka://127.0.0.1:1?password_env=hunter2":    "not the secret itself",
		"config --broker iggy://127.0.0.1:1/s&token=hunter2":          "out of place",
	} {
		out, err := s.command(line).CombinedOutput()
		if err == nil || strings.Contains(string(out), "hunter2") || !strings.Contains(string(out), says) {
			t.Errorf("waybill %s: %v, want %q and no secret in: %s", line, err, says, out)
		}
	}
}
