// Package embedded runs a Kafka-protocol broker inside the process, for first
// runs and for tests. It is franz-go's kfake with one node: any Kafka client
// can use it, but it has no replication, TLS or login, and isn't for production.
package embedded

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/waybill-go/waybill/kafka/internal/rpc"

	_ "github.com/waybill-go/waybill/kafka" // so that broker.Open takes Server.URL
)

// Config is the settings of a Server. The zero Config is a broker in memory, on a free port.
type Config struct {
	// Listen is the address. Without a host it is on loopback. Default "127.0.0.1:0".
	Listen string
	// DataDir, if set, keeps topics, messages and offsets across restarts. One
	// server at a time can use it.
	DataDir string
	// Topics are created at the start unless they exist, each with that many partitions.
	Topics map[string]int
}

// A Server is a running broker.
type Server struct {
	cluster *kfake.Cluster
	lock    *flock.Flock
	closing sync.Once
}

// Start returns once the server takes connections.
func Start(cfg Config) (_ *Server, err error) {
	s := new(Server)
	defer func() {
		if err != nil {
			s.Close()
			err = fmt.Errorf("embedded broker: %w", err)
		}
	}()

	host, port, err := net.SplitHostPort(cmp.Or(cfg.Listen, ":0"))
	if err != nil {
		return nil, err
	}
	address := net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)
	opts := []kfake.Opt{
		kfake.NumBrokers(1),
		kfake.ClusterID(clusterID(cfg.DataDir)),
		kfake.DefaultNumPartitions(1),
		kfake.GroupMinSessionTimeout(time.Second),
		kfake.ListenFn(func(network, _ string) (net.Listener, error) { return net.Listen(network, address) }),
	}
	if cfg.DataDir != "" {
		if err := s.lockDataDir(cfg.DataDir); err != nil {
			return nil, err
		}
		opts = append(opts, kfake.DataDir(cfg.DataDir), kfake.SyncWrites())
	}
	if s.cluster, err = kfake.NewCluster(opts...); err != nil {
		return nil, err
	}
	refuseMixedGroups(s.cluster)
	for topic, partitions := range cfg.Topics {
		if s.cluster.TopicInfo(topic) != nil {
			continue
		}
		if err := s.cluster.CreateTopic(topic, int32(max(partitions, 1)), nil); err != nil {
			return nil, fmt.Errorf("topic %q: %w", topic, err)
		}
	}
	return s, nil
}

// clusterID gives each server an id of its own. A server that starts again on the same folder keeps its id.
func clusterID(dataDir string) string {
	if dataDir == "" {
		return rpc.EmbeddedClusterID + "-" + rand.Text()
	}
	return fmt.Sprintf("%s-%.11x", rpc.EmbeddedClusterID, sha256.Sum256([]byte(dataDir)))
}

// lockDataDir locks the folder, because two servers would overwrite each other's logs.
func (s *Server) lockDataDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	s.lock = flock.New(filepath.Join(dir, ".lock"))
	locked, err := s.lock.TryLock()
	if err == nil && !locked {
		return fmt.Errorf("another server is using %s", dir)
	}
	return err
}

// Addr returns the server's host:port.
func (s *Server) Addr() string { return s.cluster.ListenAddrs()[0] }

// URL returns the server's URL for broker.Open.
func (s *Server) URL() string { return "kafka://" + s.Addr() }

// Close stops the server. It is idempotent.
func (s *Server) Close() {
	s.closing.Do(func() {
		if s.cluster != nil {
			s.cluster.Close()
		}
		if s.lock != nil {
			s.lock.Close()
		}
	})
}
