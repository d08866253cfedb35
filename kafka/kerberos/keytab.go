package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/renew"
)

// A keytabFile is a source that logs in afresh for each ticket, so it has nothing to renew.
type keytabFile struct{ name, principal string }

// A keySet is one version of a principal's keys, with a key for each encryption type.
type keySet []types.EncryptionKey

// grantingTicket tries the newest keys, and then the version before: during a rotation, a keytab can be ahead
// of a KDC. It tries no more, since each wrong key counts toward locking the account.
func (k keytabFile) grantingTicket(ctx context.Context, kdc *kdcClient) (ticket, error) {
	client, versions, err := k.read()
	if err != nil {
		return ticket{}, err
	}
	t, err := kdc.logIn(ctx, client, versions[0])
	if errors.Is(err, errWrongKey) && len(versions) > 1 {
		t, err = kdc.logIn(ctx, client, versions[1])
	}
	if err != nil {
		return t, fmt.Errorf("log in as %s with the keytab %s: %w", client, k.name, err)
	}
	return t, nil
}

// read returns the principal and its keys, the newest version first.
func (k keytabFile) read() (client principal, versions []keySet, err error) {
	data, err := readStore(k.name)
	if failure, ok := errors.AsType[*fs.PathError](err); ok && len(k.name) > 80 {
		err = failure.Err // the name may be the keytab itself, in base64
	}
	if err != nil {
		return client, nil, fmt.Errorf("%w: read the keytab: %w", broker.ErrAuth, err)
	}
	var table keytab.Keytab
	if table.Unmarshal(data) != nil { // its error quotes the keys
		return client, nil, renew.Refusal("%s is not a keytab, or is damaged", k.name)
	}
	var all, matching []principal
	byVersion := map[uint32]keySet{}
	var numbers []uint32
	for _, e := range table.Entries {
		p := principalOf(e.Principal.Components, e.Principal.Realm)
		all = appendNew(all, p)
		if !p.matches(k.principal) {
			continue
		}
		matching = appendNew(matching, p)
		if slices.Contains(encryptionTypes, e.Key.KeyType) {
			byVersion[e.KVNO], numbers = append(byVersion[e.KVNO], e.Key), append(numbers, e.KVNO)
		}
	}
	switch {
	case len(matching) == 0:
		return client, nil, renew.Refusal("the keytab %s has no key for %s, and its principals are %v", k.name, cmp.Or(k.principal, "anyone"), all)
	case len(matching) > 1:
		return client, nil, renew.Refusal("the keytab %s has the principals %v: name one in full", k.name, matching)
	case len(numbers) == 0:
		return client, nil, renew.Refusal("the keytab %s has no AES key for %s, and RC4 and DES aren't supported", k.name, matching[0])
	}
	slices.Sort(numbers)
	for _, number := range slices.Backward(slices.Compact(numbers)) {
		versions = append(versions, byVersion[number])
	}
	return matching[0], versions, nil
}

// appendNew keeps a short list of distinct principals, for an error to show.
func appendNew(list []principal, p principal) []principal {
	if len(list) >= 10 || slices.Contains(list, p) {
		return list
	}
	return append(list, p)
}

func (keys keySet) ofType(encryptionType int32) (types.EncryptionKey, bool) {
	i := slices.IndexFunc(keys, func(key types.EncryptionKey) bool { return key.KeyType == encryptionType })
	if i < 0 {
		return types.EncryptionKey{}, false
	}
	return keys[i], true
}
