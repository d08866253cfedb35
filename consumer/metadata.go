package consumer

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"strconv"
)

// offsetMetadata is what a group stores with each committed offset. The broker contract
// calls its text a note. That text is a URL query, which docs/positions.md specifies.
type offsetMetadata struct {
	groupOpenedAt  int64  // the group's first Open, in Unix milliseconds
	subscriptionID string // the subscription whose partitions all had an offset
	copied         bool   // the offset is a copy of a position that a caller of Streams has stored
	ahead          string // the later messages that a pipe has finished; see pipeext.Progress

	// The rest describes the Await that uses the group; see waitGuard.
	matcherID, argsID string // as in waitSpec
	ownsGroup         bool   // it has committed past messages that it didn't match
	firstRunAt        int64  // when it first ran, in Unix milliseconds; 0 once it owns the group
	stopped           bool   // it was closed without owning the group
	sampleMatch       string // a sampleRef or a nonce, if matcherID doesn't identify the matcher
}

const metadataVersion = "1"

// parseMetadata returns the zero value for a text that isn't ours, or is of another version.
func parseMetadata(text string) offsetMetadata {
	v, err := url.ParseQuery(text)
	if err != nil || v.Get("v") != metadataVersion {
		return offsetMetadata{}
	}
	since, _ := strconv.ParseInt(v.Get("t"), 10, 64) // 0 is unknown
	tried, _ := strconv.ParseInt(v.Get("f"), 10, 64)
	return offsetMetadata{since, v.Get("s"), v.Has("c"), v.Get("d"), v.Get("m"), v.Get("a"), v.Has("p"), tried, v.Has("i"), v.Get("w")}
}

func (meta offsetMetadata) String() string {
	if meta == (offsetMetadata{}) {
		return ""
	}
	v := url.Values{"v": {metadataVersion}}
	for key, value := range map[string]string{"s": meta.subscriptionID, "d": meta.ahead, "m": meta.matcherID, "a": meta.argsID, "w": meta.sampleMatch} {
		if value != "" {
			v.Set(key, value)
		}
	}
	for key, millis := range map[string]int64{"t": meta.groupOpenedAt, "f": meta.firstRunAt} {
		if millis != 0 {
			v.Set(key, strconv.FormatInt(millis, 10))
		}
	}
	for key, set := range map[string]bool{"c": meta.copied, "p": meta.ownsGroup, "i": meta.stopped} {
		if set {
			v.Set(key, "1")
		}
	}
	return v.Encode()
}

// digest is a short hash. It keeps the metadata small, and users' arguments out of it.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:7])
}
