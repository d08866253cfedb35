// Package interop tests package schema against Confluent's Python client, a real registry and real Kafka.
package interop

import (
	"embed"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/waybill-go/waybill/schema"
	"github.com/waybill-go/waybill/test/expect"
)

// pythonEnv names a Python that has the packages which testdata/peer.py imports.
const pythonEnv = "WAYBILL_TEST_PYTHON"

//go:embed testdata/*.*
var testdata embed.FS

// A file is a schema's text. A file that another refers to has its Name for its subject.
type file struct{ Name, Text string }

// A part is a key or a value, in the form of each side.
type part struct {
	Format schema.Format
	// Files ends with the part's schema. Each refers to the one before it.
	Files    []file
	Record   string
	Strategy schema.Strategy
	// Python is an expression. For Protobuf it gives the message's fields.
	Python string
	// Text is what Waybill sends and reads: JSON, or a key's text.
	Text string
}

// A place is where a message is stored.
type place struct {
	Partition int32
	Offset    int64
}

// A request is a line of the peer's input.
type request struct {
	Do, Topic  string
	Key, Value *part
	// UseLatest has the peer write with the subject's latest schema, and register none.
	UseLatest bool
	place
}

// peer is the one Python process of all tests, since it takes seconds to start.
var peer struct {
	sync.Mutex
	requests *json.Encoder
	replies  *json.Decoder
	stop     func()
}

func TestMain(m *testing.M) {
	m.Run()
	if peer.stop != nil {
		peer.stop()
	}
}

func startPeer(t *testing.T, kafkaURL, registryURL string) {
	t.Helper()
	if os.Getenv(pythonEnv) == "" {
		expect.Met(t, errors.New("$"+pythonEnv+" names no Python with confluent-kafka; .ci/run installs one"))
	}
	peer.Lock()
	defer peer.Unlock()
	if peer.stop != nil {
		return
	}
	cmd := exec.Command(os.Getenv(pythonEnv), "testdata/peer.py", strings.TrimPrefix(kafkaURL, "kafka://"), registryURL)
	cmd.Stderr = os.Stderr
	input, output := expect.Must(cmd.StdinPipe())(t), expect.Must(cmd.StdoutPipe())(t)
	expect.OK(t, cmd.Start())
	peer.requests, peer.replies = json.NewEncoder(input), json.NewDecoder(output)
	peer.stop = func() {
		_ = cmd.Process.Kill() // it fails if the peer is gone already, which its test has reported
		_ = cmd.Wait()
	}
}

func askPeer(t *testing.T, r request) place {
	t.Helper()
	peer.Lock()
	defer peer.Unlock()
	var reply struct {
		place
		Error string
	}
	expect.OK(t, peer.requests.Encode(r))
	expect.OK(t, peer.replies.Decode(&reply))
	if reply.Error != "" {
		t.Fatalf("Python's %s failed:\n%s", r.Do, reply.Error)
	}
	return reply.place
}
