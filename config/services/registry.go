package services

import (
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/schemahook"
)

// Registry returns the service's *schema.Registry, or nil if it has none. It does so even if the service has no
// subject, so that a program can choose one itself. A consumer's is its Consumer.Registry.
func (s *Service) Registry() (broker.Registry, error) {
	if s.openRegistry == nil {
		return nil, nil
	}
	registry, err := s.openRegistry()
	if registry == nil {
		return nil, err
	}
	return registry.Client, nil
}

// releaseRegistries ends the registries' idle connections. They aren't closed, since the file can be opened again.
func (f *File) releaseRegistries() {
	for _, registry := range f.registries {
		schemahook.Schema.CloseIdle(registry)
	}
}
