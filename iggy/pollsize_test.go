package iggy

import "testing"

func TestAPollsCountFollowsTheMessagesSize(t *testing.T) {
	const room = 8 << 20
	for name, c := range map[string]struct {
		sizer      pollSizer
		size, want int
		full       bool
	}{
		"it grows by steps":                   {pollSizer{}, 256, 64, false},
		"up to a limit":                       {pollSizer{limit: maxCount}, messageOverhead, 8192, false},
		"and shrinks at once":                 {pollSizer{limit: maxCount}, 2 << 10, 512, false},
		"large ones share a poll":             {pollSizer{limit: maxCount}, 900 << 10, 8, false},
		"larger ones fill the room":           {pollSizer{}, 3 << 20, 2, false},
		"and the largest don't fit":           {pollSizer{}, 60 << 20, 0, false},
		"large ones elsewhere hold it down":   {pollSizer{limit: maxCount, averageSize: 512 << 10}, 256, 32, false},
		"a reply that was cut sets it back":   {pollSizer{limit: maxCount}, 256, 10, true},
		"after which it grows by small steps": {pollSizer{limit: 10, overshot: true}, 256, 20, false},
	} {
		c.sizer.recordReply(10, 10*c.size, c.size, c.full)
		if got := c.sizer.nextCount(room); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
