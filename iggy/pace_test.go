package iggy

import "testing"

func TestAPollsCountFollowsTheMessagesSize(t *testing.T) {
	const room = 8 << 20
	for name, c := range map[string]struct {
		pace       pace
		size, want int
		cut        bool
	}{
		"it grows by steps":                   {pace{}, 256, 64, false},
		"up to a limit":                       {pace{count: maxCount}, messageOverhead, 8192, false},
		"and shrinks at once":                 {pace{count: maxCount}, 2 << 10, 512, false},
		"large ones share a poll":             {pace{count: maxCount}, 900 << 10, 8, false},
		"larger ones fill the room":           {pace{}, 3 << 20, 2, false},
		"and the largest don't fit":           {pace{}, 60 << 20, 0, false},
		"large ones elsewhere hold it down":   {pace{count: maxCount, average: 512 << 10}, 256, 32, false},
		"a reply that was cut sets it back":   {pace{count: maxCount}, 256, 10, true},
		"after which it grows by small steps": {pace{count: 10, wary: true}, 256, 20, false},
	} {
		c.pace.read(10, 10*c.size, c.size, c.cut)
		if got := c.pace.next(room); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
