package main

import (
	"github.com/waybill-go/waybill/config/services"
	"github.com/waybill-go/waybill/consumer"
)

// serviceFlags selects a sender or a consumer from a services file.
type serviceFlags struct {
	Services string `placeholder:"FILE" help:"A YAML file that declares senders and consumers."`
	Service  string `placeholder:"NAME" help:"The service in --services. Other flags win over its settings."`
}

func (f serviceFlags) load(a *app) (*services.File, error) {
	if f.Services == "" {
		return nil, usage("--service needs --services")
	}
	if a.Broker != "" || a.ConfigGroup != "" {
		return nil, usage("a service names its own broker or config group: leave out --broker and --config-group")
	}
	properties, err := a.properties()
	if err != nil {
		return nil, err
	}
	return services.Load(f.Services, properties)
}

// consumerSettings is app.consumerSettings, or else the settings of the consumer that the flags name.
// That also gives source its topics, unless flags have.
func (f serviceFlags) consumerSettings(a *app, source *sourceFlags) (dialer, consumer.Config, error) {
	switch {
	case f == serviceFlags{}:
		return a.consumerSettings()
	case f.Service == "":
		return nil, consumer.Config{}, usage("--services needs --service")
	}
	file, err := f.load(a)
	if err != nil {
		return nil, consumer.Config{}, err
	}
	service, err := file.Consumer(f.Service)
	if err != nil {
		return nil, consumer.Config{}, err
	}
	cfg := service.Consumer
	if len(source.Topic) == 0 && source.Pattern == "" {
		source.Topic, source.Pattern = cfg.Topics, cfg.Pattern
	}
	if cfg.Commit == consumer.Transactional { // the command has no transaction to give its batches to
		cfg.Commit = consumer.Manual
	}
	if service.Trigger.Matcher != nil {
		a.log.Info("the service's filter is not applied")
	}
	err = a.readThrough(&cfg.Registry)
	return service.Connect, cfg, err
}

// groupSettings is app.groupSettings for a command that takes these flags.
func (f serviceFlags) groupSettings(a *app, source *sourceFlags) (dialer, consumer.Config, error) {
	dial, cfg, err := f.consumerSettings(a, source)
	return dial, a.inGroup(cfg, source.Group), err
}
