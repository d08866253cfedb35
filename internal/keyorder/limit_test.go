package keyorder

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestALimitIsTriedRarelyAndRecoversQuickly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ceiling = 1 << 20
		var l Limit
		refusals := func(server int, during time.Duration) (n int) {
			for end := time.Now().Add(during); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
				if size := l.Bytes(ceiling); size > server {
					l.Lower(size)
					n++
				}
			}
			return n
		}
		refusals(1000, time.Second)
		refusals(ceiling, 15*time.Second)
		if l.Bytes(ceiling) != ceiling {
			t.Errorf("15 s after a short dip the limit is %d", l.Bytes(ceiling))
		}
		refusals(600_000, 5*time.Minute)
		if n := refusals(600_000, 10*time.Minute); n < 9 || n > 11 {
			t.Errorf("a lasting limit was tried %d times in 10 minutes", n)
		}
	})
}
