package kerberos

import (
	"encoding/asn1"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jcmturner/gokrb5/v8/asn1tools"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/chksumtype"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/types"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/waybill-go/waybill/kafka/internal/renew"
)

// A session is one SASL login of RFC 4752, with the tokens of RFC 4121.
type session struct {
	key      types.EncryptionKey
	sequence uint64
}

// startSession returns the first token, which shows the ticket.
func startSession(t ticket) (sasl.Session, []byte, error) {
	const noBindings = 16 // the size of the channel bindings' hash, which is all zeros
	options := make([]byte, 4+noBindings+4)
	binary.LittleEndian.PutUint32(options, noBindings)
	binary.LittleEndian.PutUint32(options[4+noBindings:], gssapi.ContextFlagInteg|gssapi.ContextFlagConf)
	request, sequence, err := t.present(types.Checksum{CksumType: chksumtype.GSSAPI, Checksum: options})
	if err != nil {
		return nil, nil, fmt.Errorf("kerberos: %w", err)
	}
	oid, err := asn1.Marshal(asn1.ObjectIdentifier(gssapi.OIDKRB5.OID()))
	requestTokenID := []byte{1, 0}
	return session{t.key, sequence}, asn1tools.AddASNAppTag(slices.Concat(oid, requestTokenID, request), 0), err
}

// Challenge takes the broker's offer of security layers, and chooses none, as Kafka uses TLS for that. The
// offer's checksum proves that the broker could open the ticket.
func (s session) Challenge(challenge []byte) (done bool, response []byte, err error) {
	const noLayer = 1
	var offer gssapi.WrapToken
	verified := false
	if offer.Unmarshal(challenge, true) == nil {
		verified, _ = offer.Verify(s.key, keyusage.GSSAPI_ACCEPTOR_SEAL)
	}
	switch {
	case !verified || len(offer.Payload) != 4:
		return false, nil, renew.Refusal("kerberos: the broker didn't prove that it has its principal's key")
	case offer.Payload[0]&noLayer == 0:
		return false, nil, renew.Refusal("kerberos: the broker demands a SASL security layer")
	}
	choice := gssapi.WrapToken{EC: offer.EC, SndSeqNum: s.sequence, Payload: []byte{noLayer, 0, 0, 0}}
	if err := choice.SetCheckSum(s.key, keyusage.GSSAPI_INITIATOR_SEAL); err != nil {
		return false, nil, fmt.Errorf("kerberos: %w", err)
	}
	response, err = choice.Marshal()
	return true, response, err
}
