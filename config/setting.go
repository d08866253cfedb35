package config

import (
	"cmp"
	"fmt"
	"strings"
)

// A Setting is one line of a report on what is in effect. A secret's Value is "(hidden)".
type Setting struct {
	Key, Value string
	Source     Source
	// Ignored is set when the setting has no effect. Note then says why.
	Ignored bool
	// Note tells where the effect differs from what the key suggests.
	Note string
}

// A Source is where a value came from. The zero Source is a default.
type Source struct {
	File string
	Line int // from 1, or 0 for the file as a whole
	// Override is set when the value is one that wins over the group's.
	Override bool
	// Env names the environment variables that the value refers to.
	Env []string
}

// String gives, for example, "services.yaml:12, override, $PASSWORD" or "default".
func (s Source) String() string {
	var parts []string
	if s.Line > 0 {
		parts = append(parts, fmt.Sprintf("%s:%d", s.File, s.Line))
	} else if s.File != "" {
		parts = append(parts, s.File)
	}
	if s.Override {
		parts = append(parts, "override")
	}
	for _, name := range s.Env {
		parts = append(parts, "$"+name)
	}
	return cmp.Or(strings.Join(parts, ", "), "default")
}

// An Override sets a key in place of the config group's line. An empty Value removes the group's
// value.
type Override struct {
	Key, Value string
	// File and Line say where it is written, if anywhere. A path in Value is relative to File.
	File string
	Line int
}

func (o Override) line() line {
	return line{key: o.Key, value: o.Value, source: Source{File: o.File, Line: o.Line, Override: true}}
}
