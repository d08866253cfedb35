// Package faultnet relays connections on loopback, and breaks them on request.
package faultnet

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
)

// A Net relays faithfully until told otherwise.
type Net struct {
	workers sync.WaitGroup

	mu        sync.Mutex
	changed   sync.Cond
	listeners map[string]net.Listener // by server address
	conns     map[net.Conn]bool
	marker    []byte
	lost      int
	withheld  bool
	down      bool
}

// New returns a Net that lasts until Close.
func New() *Net {
	n := &Net{listeners: map[string]net.Listener{}, conns: map[net.Conn]bool{}}
	n.changed.L = &n.mu
	return n
}

// Close cuts every connection, and returns when the Net has no goroutine left.
func (n *Net) Close() {
	n.Down()
	n.set(func() {
		for _, l := range n.listeners {
			l.Close()
		}
	})
	n.workers.Wait()
}

// Dial is a dialer that goes through the Net.
func (n *Net) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	var down bool
	n.set(func() { down = n.down })
	if down {
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	front, err := n.Front(address)
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, network, front)
}

// Front returns an address that leads through the Net to the server's.
func (n *Net) Front(server string) (string, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if l := n.listeners[server]; l != nil {
		return l.Addr().String(), nil
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	n.listeners[server] = l
	n.workers.Go(func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			n.workers.Go(func() { n.relay(client, server) })
		}
	})
	return l.Addr().String(), nil
}

// LoseReplyTo cuts the connection in place of the reply to the next request that contains marker.
func (n *Net) LoseReplyTo(marker []byte) { n.set(func() { n.marker = marker }) }

// Lost returns how many replies have been lost.
func (n *Net) Lost() (lost int) {
	n.set(func() { lost = n.lost })
	return lost
}

// Withhold lets requests through, and holds back the replies until Heal.
func (n *Net) Withhold() { n.set(func() { n.withheld = true }) }

// Down cuts every connection, and refuses new ones until Heal.
func (n *Net) Down() {
	n.set(func() {
		n.down = true
		for c := range n.conns {
			c.Close()
		}
	})
}

// Heal ends Withhold and Down.
func (n *Net) Heal() { n.set(func() { n.withheld, n.down = false, false }) }

func (n *Net) set(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
	n.changed.Broadcast()
}

func (n *Net) relay(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	var down bool
	n.set(func() { n.conns[client], n.conns[server], down = true, true, n.down })
	defer n.set(func() { delete(n.conns, client); delete(n.conns, server) })
	if down {
		return
	}

	var doomed atomic.Bool
	n.workers.Go(func() {
		n.pump(server, client, func(request []byte) bool {
			if n.marker != nil && bytes.Contains(request, n.marker) {
				n.marker = nil
				doomed.Store(true)
			}
			return true
		})
	})
	n.pump(client, server, func([]byte) bool {
		for n.withheld && !n.down {
			n.changed.Wait()
		}
		if doomed.Load() {
			n.lost++
		}
		return !doomed.Load()
	})
}

// pump copies while pass, which runs under the lock, allows it.
func (n *Net) pump(to, from net.Conn, pass func([]byte) bool) {
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		size, err := from.Read(buffer)
		ok := err == nil
		if ok {
			n.set(func() { ok = pass(buffer[:size]) })
		}
		if !ok {
			return
		}
		if _, err := to.Write(buffer[:size]); err != nil {
			return
		}
	}
}
