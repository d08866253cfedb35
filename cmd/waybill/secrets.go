package main

import (
	"regexp"
	"slices"
	"strings"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/secret"
)

var urlArgument = regexp.MustCompile(`^(--[\w-]+=)?\W*([\w+.-]+)://`)

// refuseMisplacedURL returns an error if a broker URL with a secret is given to any flag but --broker
// or --to. Used as the name of a topic, a group or a file, the secret would show in the output and on
// the server.
func refuseMisplacedURL(args []string) error {
	for i, arg := range args {
		parts := urlArgument.FindStringSubmatch(arg)
		if parts == nil || takesURL(strings.TrimSuffix(parts[1], "=")) || i > 0 && takesURL(args[i-1]) {
			continue
		}
		if slices.Contains(broker.Schemes(), strings.ToLower(parts[2])) && secret.InArgument(arg) {
			return usage("argument %d is a broker URL: give it to --broker, or put it in $WAYBILL_BROKER", i+1)
		}
	}
	return nil
}

func takesURL(flag string) bool { return flag == "--broker" || flag == "--to" }

// redactArguments returns the text of the parser's error, which quotes arguments, with those hidden
// that may hold a secret.
func redactArguments(err error, args []string) string {
	text := err.Error()
	for _, arg := range args {
		if secret.InArgument(arg) {
			text = strings.ReplaceAll(text, arg, secret.Hidden)
		}
	}
	return text
}
