package avro

import (
	"encoding/binary"
	"errors"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// rawBytes is a schema that is only "bytes". Confluent's clients store such a value without Avro's length.
type rawBytes struct{ whole *valueType }

func (r *rawBytes) TypeAt([]byte) (codec.Type, int, error) { return r, 0, nil }

func (r *rawBytes) TypeNamed(name string) (codec.Type, []byte, error) {
	_, _, err := r.whole.TypeNamed(name)
	return r, nil, err
}

func (*rawBytes) Name() string { return "" }

func (r *rawBytes) AppendJSON(dst, data []byte, path []string) ([]byte, error) {
	return r.whole.AppendJSON(dst, append(binary.AppendVarint(nil, int64(len(data))), data...), path)
}

func (r *rawBytes) AppendFromJSON(dst, text []byte) ([]byte, error) {
	data, err := r.whole.AppendFromJSON(nil, text)
	if err != nil {
		return dst, err
	}
	_, n := binary.Varint(data)
	return append(dst, data[n:]...), nil
}

func (*rawBytes) Decode([]byte, any) error { return errors.ErrUnsupported }

func (*rawBytes) AppendFromGo(dst []byte, _ any) ([]byte, error) { return dst, errors.ErrUnsupported }
