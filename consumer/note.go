package consumer

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"strconv"
)

// A note is what a group stores beside each position. Its text is a URL query;
// docs/positions.md specifies it.
type note struct {
	since int64  // when the group first opened, in Unix milliseconds
	scope string // the subscription whose every partition had a position

	// The wait that is using the group, as digests.
	matcher, args string
	passed        bool   // it has moved the group past messages that it didn't match
	tried         int64  // until then, when it first ran, in Unix milliseconds
	idle          bool   // and whether it has ended
	witness       string // one of its matches, if the matcher's digest doesn't say all
}

const noteVersion = "1"

func parseNote(text string) note {
	v, err := url.ParseQuery(text)
	if err != nil || v.Get("v") != noteVersion {
		return note{}
	}
	since, _ := strconv.ParseInt(v.Get("t"), 10, 64) // 0 is unknown
	tried, _ := strconv.ParseInt(v.Get("f"), 10, 64)
	return note{since, v.Get("s"), v.Get("m"), v.Get("a"), v.Has("p"), tried, v.Has("i"), v.Get("w")}
}

func (n note) String() string {
	if n == (note{}) {
		return ""
	}
	v := url.Values{"v": {noteVersion}}
	for key, value := range map[string]string{"s": n.scope, "m": n.matcher, "a": n.args, "w": n.witness} {
		if value != "" {
			v.Set(key, value)
		}
	}
	for key, millis := range map[string]int64{"t": n.since, "f": n.tried} {
		if millis != 0 {
			v.Set(key, strconv.FormatInt(millis, 10))
		}
	}
	for key, set := range map[string]bool{"p": n.passed, "i": n.idle} {
		if set {
			v.Set(key, "1")
		}
	}
	return v.Encode()
}

// digest keeps a note short, and users' arguments out of it.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:7])
}
