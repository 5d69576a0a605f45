package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
)

const (
	customerPrefix = "customer-"
	customerDigits = 5
)

func customerName(i int) string { return fmt.Sprintf("%s%0*d", customerPrefix, customerDigits, i) }

// A checkCounter counts the checks that a client sends to Redis, from the bytes on its
// connections. A check is a customer's name in a round trip, however often it occurs there.
type checkCounter struct{ checks atomic.Int64 }

func (c *checkCounter) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &countedConn{Conn: conn, counter: c}, nil
}

type countedConn struct {
	net.Conn
	counter *checkCounter

	mu sync.Mutex
	// sent has what was written since the last reply, because a name may span two writes.
	sent []byte
}

func (c *countedConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	c.sent = append(c.sent, p...)
	c.mu.Unlock()
	return c.Conn.Write(p)
}

func (c *countedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counter.checks.Add(int64(customersIn(c.sent)))
	c.sent = c.sent[:0]
	return n, err
}

// customersIn returns how many different customers the bytes name.
func customersIn(sent []byte) int {
	seen := map[[customerDigits]byte]bool{}
	for {
		_, rest, _ := bytes.Cut(sent, []byte(customerPrefix))
		if len(rest) < customerDigits {
			return len(seen)
		}
		seen[[customerDigits]byte(rest)], sent = true, rest
	}
}
