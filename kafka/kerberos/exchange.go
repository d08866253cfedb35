package kerberos

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/iana"
	"github.com/jcmturner/gokrb5/v8/iana/errorcode"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/flags"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/iana/msgtype"
	"github.com/jcmturner/gokrb5/v8/iana/patype"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/waybill-go/waybill/kafka/internal/renew"
)

// A ticket lets client log in to server.
type ticket struct {
	client, server      principal
	wire                messages.Ticket
	key                 types.EncryptionKey // the session key
	expires, renewUntil time.Time
}

// encryptionTypes are those that we offer, the preferred one first.
var encryptionTypes = []int32{
	etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA1_96, etypeID.AES256_CTS_HMAC_SHA384_192, etypeID.AES128_CTS_HMAC_SHA256_128,
}

var errBadReply = renew.Outage("the KDC's reply is malformed, or isn't for our request")

func newRequest(kind int, server principal, options ...int) messages.KDCReqFields {
	var random [4]byte
	rand.Read(random[:])
	body := messages.KDCReqBody{
		KDCOptions: types.NewKrbFlags(), Realm: server.realm, SName: server.wire(), EType: encryptionTypes,
		Till:  time.Now().UTC().Add(24 * time.Hour), // the KDC shortens it
		Nonce: int(binary.BigEndian.Uint32(random[:]) >> 1),
	}
	types.SetFlags(&body.KDCOptions, options)
	return messages.KDCReqFields{PVNO: iana.PVNO, MsgType: kind, ReqBody: body}
}

// logIn is the AS exchange of RFC 4120, which gives a ticket-granting ticket for a long-term key. It ignores the
// key's version number, which is often made up in a keytab for Active Directory.
func (k *kdcClient) logIn(ctx context.Context, client principal, keys keySet) (ticket, error) {
	request := messages.ASReq{KDCReqFields: newRequest(msgtype.KRB_AS_REQ, grantingService(client.realm, client.realm))}
	request.ReqBody.CName = client.wire()
	request.ReqBody.EType = slices.DeleteFunc(slices.Clone(encryptionTypes), func(id int32) bool { _, have := keys.ofType(id); return !have })
	data, err := k.send(ctx, client.realm, &request)
	if refusal, ok := errors.AsType[messages.KRBError](err); ok && refusal.ErrorCode == errorcode.KDC_ERR_PREAUTH_REQUIRED {
		request.PAData, err = encryptedTimestamp(preauthKey(refusal, keys))
		if err == nil {
			data, err = k.send(ctx, client.realm, &request)
		}
	}
	if err != nil {
		return ticket{}, err
	}
	var reply messages.ASRep
	if reply.Unmarshal(data) != nil {
		return ticket{}, errBadReply
	}
	key, _ := keys.ofType(reply.EncPart.EType)
	return openReply(reply.KDCRepFields, request.ReqBody.Nonce, key, keyusage.AS_REP_ENCPART, errWrongKey)
}

// preauthKey picks the key whose type the KDC asks for.
func preauthKey(refusal messages.KRBError, keys keySet) types.EncryptionKey {
	var hints types.PADataSequence
	_ = hints.Unmarshal(refusal.EData) // without hints, any key may do
	for _, hint := range hints {
		wanted, _ := hint.GetETypeInfo2() // it fails for the other kinds of hint
		for _, entry := range wanted {
			if key, ok := keys.ofType(entry.EType); ok {
				return key
			}
		}
	}
	return keys[0]
}

func encryptedTimestamp(key types.EncryptionKey) (types.PADataSequence, error) {
	now, err := types.GetPAEncTSEncAsnMarshalled()
	if err != nil {
		return nil, err
	}
	encrypted, err := crypto.GetEncryptedData(now, key, keyusage.AS_REQ_PA_ENC_TIMESTAMP, 0)
	if err != nil {
		return nil, errWrongKey
	}
	value, err := encrypted.Marshal()
	return types.PADataSequence{{PADataType: patype.PA_ENC_TIMESTAMP, PADataValue: value}}, err
}

// trade gets a ticket for server, or a ticket-granting ticket for a realm that is nearer to it.
func (k *kdcClient) trade(ctx context.Context, granting ticket, server principal) (ticket, error) {
	return k.withTicket(ctx, granting, newRequest(msgtype.KRB_TGS_REQ, server, flags.Canonicalize))
}

func (k *kdcClient) renew(ctx context.Context, t ticket) (ticket, error) {
	request := newRequest(msgtype.KRB_TGS_REQ, t.server, flags.Renew, flags.Renewable)
	request.ReqBody.RTime = t.renewUntil.UTC()
	return k.withTicket(ctx, t, request)
}

// withTicket is the TGS exchange of RFC 4120.
func (k *kdcClient) withTicket(ctx context.Context, t ticket, request messages.KDCReqFields) (ticket, error) {
	proof, err := t.signRequest(request.ReqBody)
	if err != nil {
		return ticket{}, renew.Refusal("use the ticket of %s: %v", t.client, err)
	}
	request.PAData = types.PADataSequence{{PADataType: patype.PA_TGS_REQ, PADataValue: proof}}
	data, err := k.send(ctx, request.ReqBody.Realm, &messages.TGSReq{KDCReqFields: request})
	if err != nil {
		return ticket{}, err
	}
	var reply messages.TGSRep
	if reply.Unmarshal(data) != nil {
		return ticket{}, errBadReply
	}
	return openReply(reply.KDCRepFields, request.ReqBody.Nonce, t.key, keyusage.TGS_REP_ENCPART_SESSION_KEY, errBadReply)
}

func (t ticket) signRequest(body messages.KDCReqBody) ([]byte, error) {
	encoded, err := body.Marshal()
	if err != nil {
		return nil, err
	}
	cipher, err := crypto.GetEtype(t.key.KeyType)
	if err != nil {
		return nil, err
	}
	sum, err := cipher.GetChecksumHash(t.key.KeyValue, encoded, keyusage.TGS_REQ_PA_TGS_REQ_AP_REQ_AUTHENTICATOR_CHKSUM)
	if err != nil {
		return nil, err
	}
	proof, _, err := t.present(types.Checksum{CksumType: cipher.GetHashID(), Checksum: sum})
	return proof, err
}

// present returns an AP-REQ: the ticket, with proof that we have its key. It also returns the number that our
// messages start from.
func (t ticket) present(sum types.Checksum) (request []byte, sequence uint64, err error) {
	authenticator, err := types.NewAuthenticator(t.client.realm, t.client.wire())
	if err != nil {
		return nil, 0, err
	}
	authenticator.Cksum = sum
	message, err := messages.NewAPReq(t.wire, t.key, authenticator)
	if err != nil {
		return nil, 0, fmt.Errorf("encrypt with the session key: %w", err)
	}
	request, err = message.Marshal()
	return request, uint64(authenticator.SeqNumber), err
}

// openReply returns wrongKey if key doesn't decrypt the reply.
func openReply(reply messages.KDCRepFields, nonce int, key types.EncryptionKey, usage uint32, wrongKey error) (ticket, error) {
	const overhead = 16 + 24 // a block and the longest checksum; gokrb5 panics on less
	if len(reply.EncPart.Cipher) < overhead || len(reply.Ticket.SName.NameString) == 0 {
		return ticket{}, errBadReply
	}
	plain, err := crypto.DecryptEncPart(reply.EncPart, key, usage)
	if err != nil {
		return ticket{}, wrongKey
	}
	var part messages.EncKDCRepPart
	if part.Unmarshal(plain) != nil || part.Nonce != nonce {
		return ticket{}, errBadReply
	}
	return ticket{
		client: principalOf(reply.CName.NameString, reply.CRealm), server: principalOf(part.SName.NameString, part.SRealm),
		wire: reply.Ticket, key: part.Key, expires: part.EndTime, renewUntil: part.RenewTill,
	}, nil
}
