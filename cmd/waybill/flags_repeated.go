package main

import (
	"slices"

	"github.com/alecthomas/kong"
)

// refuseRepeats refuses a flag that takes one value and is given twice, where messages would be lost.
// Kong keeps the last value, so a group would commit the messages that the first was meant for.
func refuseRepeats(line *kong.Context) error {
	seen := map[*kong.Flag]bool{}
	for _, part := range line.Path {
		flag := part.Flag
		if flag == nil || flag.IsBool() || flag.IsCumulative() {
			continue
		}
		if seen[flag] && mustBeSingle(line.Command(), flag.Name) {
			return usage("--%s is given twice, and takes one value", flag.Name)
		}
		seen[flag] = true
	}
	return nil
}

// mustBeSingle is false for the flags that scripts may repeat, to override an earlier value.
func mustBeSingle(command, flag string) bool {
	return command == "pipe" || command == "await" && slices.Contains([]string{"key", "wasm", "args"}, flag)
}
