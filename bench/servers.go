package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	startTimeout = 30 * time.Second
	clusterNodes = 3
	clusterSlots = 16384
)

// A deployment is Redis as one row's contestants share it.
type deployment struct {
	// connect returns a new client with default options.
	connect func() redis.UniversalClient
	// nodes are for reading the servers' statistics.
	nodes []*redis.Client
	// readings counts the calls for statistics, which are no contestant's round trips.
	readings int
}

// redisLoad is the servers' work so far, or between two readings.
type redisLoad struct {
	cpu time.Duration
	// calls counts scripts run.
	calls int
	// trips counts the servers' reads from their clients. A round trip is one read, unless
	// it is too large for that.
	trips int
}

func (l redisLoad) since(before redisLoad) redisLoad {
	return redisLoad{l.cpu - before.cpu, l.calls - before.calls, l.trips - before.trips}
}

func (d *deployment) load() (total redisLoad, err error) {
	for _, node := range d.nodes {
		info, err := node.Info(context.Background(), "all").Result()
		if err != nil {
			return total, fmt.Errorf("reading Redis's statistics: %w", err)
		}
		d.readings++
		for line := range strings.Lines(info) {
			switch name, value, _ := strings.Cut(strings.TrimSpace(line), ":"); name {
			case "used_cpu_sys", "used_cpu_user":
				var cpu time.Duration
				cpu, err = time.ParseDuration(value + "s")
				total.cpu += cpu
			case "cmdstat_eval", "cmdstat_evalsha":
				var calls int
				_, err = fmt.Sscanf(value, "calls=%d", &calls)
				total.calls += calls
			case "total_reads_processed":
				var reads int
				reads, err = strconv.Atoi(value)
				total.trips += reads
			}
			if err != nil {
				return total, fmt.Errorf("reading Redis's line %q: %w", line, err)
			}
		}
	}
	total.trips -= d.readings
	return total, nil
}

func (rr *rowRun) closing(client redis.UniversalClient) redis.UniversalClient {
	rr.onClose(func() { _ = client.Close() })
	return client
}

func (rr *rowRun) reachedAt(addr string, node *redis.Client) *deployment {
	return &deployment{
		nodes:   []*redis.Client{node},
		connect: func() redis.UniversalClient { return rr.closing(redis.NewClient(&redis.Options{Addr: addr})) },
	}
}

func singleServer(rr *rowRun) (*deployment, error) {
	node, err := rr.startRedis()
	if err != nil {
		return nil, err
	}
	return rr.reachedAt(node.Options().Addr, node), nil
}

func distantServer(rr *rowRun) (*deployment, error) {
	node, err := rr.startRedis()
	if err != nil {
		return nil, err
	}
	addr, err := rr.startDelay(node.Options().Addr, time.Millisecond)
	return rr.reachedAt(addr, node), err
}

func cluster(rr *rowRun) (*deployment, error) {
	var addrs, buses []string
	d := &deployment{connect: func() redis.UniversalClient {
		return rr.closing(redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs}))
	}}
	for i := range clusterNodes {
		bus, err := freePort()
		if err != nil {
			return nil, err
		}
		node, err := rr.startRedis("--cluster-enabled", "yes", "--cluster-port", bus)
		if err != nil {
			return nil, err
		}
		err = errors.Join(node.Do(rr.ctx, "CLUSTER", "SET-CONFIG-EPOCH", i+1).Err(),
			node.Do(rr.ctx, "CLUSTER", "ADDSLOTSRANGE", i*clusterSlots/clusterNodes, (i+1)*clusterSlots/clusterNodes-1).Err())
		for j, addr := range addrs {
			host, port, _ := net.SplitHostPort(addr)
			err = errors.Join(err, node.Do(rr.ctx, "CLUSTER", "MEET", host, port, buses[j]).Err())
		}
		if err != nil {
			return nil, fmt.Errorf("forming a cluster, which needs Redis 7 or later: %w", err)
		}
		d.nodes, addrs, buses = append(d.nodes, node), append(addrs, node.Options().Addr), append(buses, bus)
	}
	for _, node := range d.nodes {
		if !await(rr.ctx, func() bool { return strings.Contains(node.ClusterInfo(rr.ctx).Val(), "cluster_state:ok") }) {
			return nil, fmt.Errorf("the cluster did not form within %v", startTimeout)
		}
	}
	return d, nil
}

// startRedis starts an empty server on loopback, which ends with the row.
func (rr *rowRun) startRedis(args ...string) (*redis.Client, error) {
	program, err := installed("redis-server")
	if err != nil {
		return nil, err
	}
	dir, dirErr := rr.tempDir()
	port, portErr := freePort()
	if err := errors.Join(dirErr, portErr); err != nil {
		return nil, err
	}
	var output bytes.Buffer
	cmd := exec.Command(program, append([]string{"--bind", "127.0.0.1", "--port", port, "--save", ""}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &output, &output
	tieToParent(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	stop := func() {
		_ = cmd.Process.Kill() // it may have exited already
		_ = cmd.Wait()
	}
	rr.onClose(stop)

	addr := net.JoinHostPort("127.0.0.1", port)
	node := redis.NewClient(&redis.Options{Addr: addr})
	rr.closing(node)
	// The process id shows that the port was not taken by another server meanwhile.
	identity := fmt.Sprintf("process_id:%d\r", cmd.Process.Pid)
	if !await(rr.ctx, func() bool { return listens(addr) && strings.Contains(node.Info(rr.ctx, "server").Val(), identity) }) {
		stop()
		return nil, fmt.Errorf("redis-server did not start:\n%s", &output)
	}
	return node, nil
}

// installed finds a program whose Debian package has the same name.
func installed(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s is not on PATH; install it (Debian: apt-get install %s), or pick other rows with -rows", name, name)
	}
	return path, nil
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}

// listens reports whether the address accepts connections. Asking first keeps
// go-redis from logging each refused one.
func listens(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	return err == nil && conn.Close() == nil
}

func await(ctx context.Context, done func() bool) bool {
	for deadline := time.Now().Add(startTimeout); !done(); time.Sleep(10 * time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return false
		}
	}
	return true
}
