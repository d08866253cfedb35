package sqlstore

import (
	"testing"

	"github.com/waybill-go/waybill/test/expect"
)

func TestPlaceholdersAreNumberedOutsideQuotesOnly(t *testing.T) {
	got := postgres{}.bind(`UPDATE "it's ""?"" größe" SET a = ?, b = 'isn''t "?' WHERE c IN (?,?)`)
	expect.Equal(t, got, `UPDATE "it's ""?"" größe" SET a = $1, b = 'isn''t "?' WHERE c IN ($2,$3)`)
}
