package kafkaserver

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"text/template"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/test/process"
)

// format writes a node's settings into dir, and prepares its storage.
func format(dir, properties string, values any, args ...string) error {
	var text bytes.Buffer
	if err := template.Must(template.New("").Parse(properties)).Execute(&text, values); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(config(dir), text.Bytes(), 0o600); err != nil {
		return err
	}
	tool := []string{"-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format", "-t", "d2F5YmlsbC10ZXN0LWJlZA", "-c", config(dir)}
	if out, err := java(append(tool, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("format Kafka's storage with the jars in $%s: %w\n%s", LibsEnv, err, out)
	}
	return nil
}

// serve starts the node in dir, and returns once ready succeeds with a client of address.
func serve(ctx context.Context, dir, address string, flags []string, ready func(context.Context, *kgo.Client) error) (*process.Process, error) {
	p, err := process.Start(java(append(flags, "-Dlog4j2.level=WARN", "kafka.Kafka", config(dir))...), filepath.Join(dir, "server.log"))
	if err != nil {
		return nil, err
	}
	return p, p.Await(ctx, func(ctx context.Context) error {
		client, err := kgo.NewClient(kgo.SeedBrokers(address))
		if err != nil {
			return err
		}
		defer client.Close()
		return ready(ctx, client)
	})
}

func config(dir string) string { return filepath.Join(dir, "server.properties") }

func java(args ...string) *exec.Cmd {
	return exec.Command("java", append([]string{"-cp", filepath.Join(os.Getenv(LibsEnv), "*")}, args...)...)
}
