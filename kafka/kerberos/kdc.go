package kerberos

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/errorcode"
	"github.com/jcmturner/gokrb5/v8/messages"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/connect"
	"github.com/waybill-go/waybill/kafka/internal/renew"
	"github.com/waybill-go/waybill/kafka/kerberos/internal/krb5conf"
)

// A kdcClient sends requests to the KDCs, over TCP. gokrb5's client takes no context, leaves goroutines behind,
// and gives errors that don't tell an outage from a refusal.
type kdcClient struct {
	conf *krb5conf.File
	dead *sync.Map // the addresses whose last request failed, which are tried last
}

const (
	kdcTimeout    = 5 * time.Second
	maxReplyBytes = 1 << 20
)

var (
	errWrongKey       = renew.Refusal("the KDC has another key for it, so the keytab is wrong or out of date")
	errUnknownService = renew.Refusal("the KDC doesn't know it: check the service name, and that the broker's host name is the one in its principal")
)

// send returns the reply of the first KDC that gives one. A refusal wraps its messages.KRBError.
func (k *kdcClient) send(ctx context.Context, realm string, request interface{ Marshal() ([]byte, error) }) ([]byte, error) {
	data, err := request.Marshal()
	if err != nil {
		return nil, err
	}
	addresses, err := k.addresses(ctx, realm)
	if err != nil {
		return nil, err
	}
	var failures []string
	for _, address := range addresses {
		reply, err := roundTrip(ctx, address, data)
		var refusal messages.KRBError
		refused := err == nil && refusal.Unmarshal(reply) == nil
		if refused && refusal.ErrorCode == errorcode.KDC_ERR_SVC_UNAVAILABLE {
			err = refusal
		}
		if err != nil {
			k.dead.Store(address, nil)
			failures = append(failures, fmt.Sprintf("%s: %v", address, err))
			if ctx.Err() != nil {
				break
			}
			continue
		}
		k.dead.Delete(address)
		if refused {
			return nil, explain(refusal)
		}
		return reply, nil
	}
	return nil, renew.Outage("no KDC of %s answers: %s", realm, strings.Join(failures, "; "))
}

func explain(refusal messages.KRBError) error {
	switch refusal.ErrorCode {
	case errorcode.KDC_ERR_PREAUTH_FAILED, errorcode.KRB_AP_ERR_BAD_INTEGRITY:
		return fmt.Errorf("%w: %w", errWrongKey, refusal)
	case errorcode.KDC_ERR_S_PRINCIPAL_UNKNOWN:
		return errUnknownService
	}
	return fmt.Errorf("%w: %w", broker.ErrAuth, refusal)
}

// addresses returns the realm's KDCs from krb5.conf, or else from DNS.
func (k *kdcClient) addresses(ctx context.Context, realm string) ([]string, error) {
	var addresses []string
	for _, value := range k.conf.All("realms", realm, "kdc") {
		for address := range strings.FieldsSeq(value) {
			if !strings.Contains(address, "://") { // an HTTPS proxy
				addresses = append(addresses, connect.WithPort(strings.TrimPrefix(strings.TrimPrefix(address, "tcp/"), "udp/"), "88"))
			}
		}
	}
	if addresses == nil && !k.conf.Off("dns_lookup_kdc") {
		_, records, err := net.DefaultResolver.LookupSRV(ctx, "kerberos", "tcp", realm+".")
		if failure, ok := errors.AsType[*net.DNSError](err); ok && !failure.IsNotFound && len(records) == 0 {
			return nil, renew.Outage("krb5.conf names no KDC of %s, and DNS doesn't answer: %v", realm, err)
		}
		for _, record := range records {
			addresses = append(addresses, net.JoinHostPort(record.Target, strconv.Itoa(int(record.Port))))
		}
	}
	if addresses == nil {
		return nil, renew.Refusal("no KDC is known for the realm %s: give its host under [realms] in krb5.conf", realm)
	}
	rank := map[string]int{}
	for _, address := range addresses {
		if _, dead := k.dead.Load(address); dead {
			rank[address] = 1
		}
	}
	slices.SortStableFunc(addresses, func(a, b string) int { return rank[a] - rank[b] })
	return addresses, nil
}

func roundTrip(ctx context.Context, address string, request []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, kdcTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	if _, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(request))), request...)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > maxReplyBytes {
		return nil, errors.New("the answer isn't a KDC's")
	}
	reply := make([]byte, size)
	_, err = io.ReadFull(conn, reply)
	return reply, err
}
