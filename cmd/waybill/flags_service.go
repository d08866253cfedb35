package main

import "github.com/waybill-go/waybill/config/services"

// serviceFlags selects a sender from a services file.
type serviceFlags struct {
	Services string `placeholder:"FILE" help:"A YAML file that declares senders."`
	Service  string `placeholder:"NAME" help:"The sender in --services. Other flags win over its settings."`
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
