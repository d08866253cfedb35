package schema

import (
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/schemahook"
	"github.com/waybill-go/waybill/schema/internal/codec"
)

func init() { schemahook.Schema = hook{} }

// hook serves the properties file and the services file, whose packages don't link this one.
type hook struct{}

func (hook) Open(c schemahook.Config) (broker.Registry, error) {
	r, err := Open(Config{URL: c.URL, Username: c.Username, Password: c.Password, Token: c.Token, Headers: c.Headers, TLS: c.TLS, Timeout: c.Timeout})
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (hook) WithKeys(r broker.Registry, keys bool) broker.Registry {
	view := *r.(*Registry)
	view.cfg.Keys = keys
	return &view
}

func (h hook) Encoder(r broker.Registry, s schemahook.Subject, keys bool) (schemahook.Encoder, error) {
	subject := Subject{Name: s.Name, Strategy: Strategy(s.Strategy), Record: s.Record, Format: Format(s.Format), Version: s.Version, ID: s.ID}
	if err := subject.check(); err != nil {
		return nil, err
	}
	if err := h.CheckFormat(s.Format); err != nil {
		return nil, err
	}
	if keys {
		return r.(*Registry).KeyEncoder(subject), nil
	}
	return r.(*Registry).Encoder(subject), nil
}

func (hook) SubjectOf(encoder schemahook.Encoder) schemahook.Subject {
	e, ours := encoder.(*Encoder)
	if !ours {
		return schemahook.Subject{}
	}
	s := e.subject
	return schemahook.Subject{Name: s.Name, Strategy: string(s.Strategy), Record: s.Record, Format: string(s.Format), Version: s.Version, ID: s.ID}
}

func (hook) CheckFormat(format string) error {
	if _, linked := codec.Formats[format]; !linked && format != "" {
		return fmt.Errorf(`the program must import _ "github.com/waybill-go/waybill/schema/%s"`, packages[Format(format)])
	}
	return nil
}

func (hook) CloseIdle(r broker.Registry) { r.(*Registry).client.http.CloseIdleConnections() }
