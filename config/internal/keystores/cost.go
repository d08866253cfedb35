package keystores

import (
	"encoding/asn1"
	"errors"
)

// maxRounds is Java's limit on the rounds of hashing that turn a password into a key. Stores have about 10,000.
const maxRounds = 5_000_000

var errCost = errors.New("the store asks for more than 5,000,000 rounds of hashing its password, so it is damaged")

// tooCostly reports whether DER data asks for more than maxRounds of password hashing, which the
// libraries would run for hours. In every scheme, the cost is the integers that follow a salt.
func tooCostly(der []byte, depth int) bool {
	var costs []float64
	for salted := false; depth < 20; {
		var v asn1.RawValue
		var err error
		der, err = asn1.Unmarshal(der, &v)
		if err != nil {
			break
		}
		if salted && v.Tag == asn1.TagInteger {
			n := 0.0
			for _, b := range v.Bytes {
				n = n*256 + float64(b)
			}
			costs = append(costs, n)
			continue
		}
		salted = v.Tag == asn1.TagOctetString
		if (salted || v.IsCompound) && tooCostly(v.Bytes, depth+1) {
			return true
		}
	}
	if len(costs) >= 3 { // scrypt's N, r and p
		costs[0] *= costs[1] * costs[2]
	}
	return len(costs) > 0 && costs[0] > maxRounds
}
