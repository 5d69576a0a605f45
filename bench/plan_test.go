package main

import (
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit"
)

func BenchmarkPlanMemory(b *testing.B)     { benchmarkRow(b, "plan-memory") }
func BenchmarkPlanRedis1(b *testing.B)     { benchmarkRow(b, "plan-redis-1") }
func BenchmarkPlanRedis256(b *testing.B)   { benchmarkRow(b, "plan-redis-256") }
func BenchmarkPlanCluster256(b *testing.B) { benchmarkRow(b, "plan-cluster-256") }
func BenchmarkPlanMetered1(b *testing.B)   { benchmarkRow(b, "plan-metered-1") }
func BenchmarkPlanMetered256(b *testing.B) { benchmarkRow(b, "plan-metered-256") }

var benchmarkNames = map[string]string{ours: "ours", oursMetered: "metered", usualStack: "peer", pipelinedStack: "pipelined"}

// benchmarkRow runs each contestant of a row as a benchmark, and then audits it.
func benchmarkRow(b *testing.B, name string) {
	gin.SetMode(gin.ReleaseMode)
	rows, err := choose(name)
	if err != nil {
		b.Fatal(err)
	}
	rr := &rowRun{ctx: b.Context(), settings: settings{patient: true}}
	defer rr.close()
	contestants, err := rows[0].setUp(rr)
	if err != nil {
		b.Fatal(err)
	}
	for _, c := range contestants {
		l := c.runner.(*loop)
		b.Run(benchmarkNames[c.name], func(b *testing.B) {
			if l.done() == 0 {
				if err := l.warmUp(time.Millisecond); err != nil {
					b.Fatal(err)
				}
			}
			l.perRound = b.N
			b.ReportAllocs()
			b.ResetTimer()
			s, err := l.round()
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(s.timePerOp(), "ns/op") // without the emptying of writers
			if l.load != nil {
				b.ReportMetric(s.redisCPUPerOp()/1e3, "redis-µs/op")
				b.ReportMetric(float64(s.redis.calls)/float64(s.ops), "scripts/op")
				b.ReportMetric(float64(s.redis.trips)/float64(s.ops), "trips/op")
			}
		})
		if l.done() > 0 {
			if err := c.audit(l.done()); err != nil {
				b.Errorf("%s: %v", c.name, err)
			}
		}
	}
}

func TestPlanAuditCatchesSkippedWork(t *testing.T) {
	settle := func(c *gin.Context) { ratelimit.Settle(c, settledCost) }
	for name, tt := range map[string]struct {
		handler gin.HandlerFunc
		claimed int
		want    string
	}{
		"never settles":   {respond, 1, "units recorded for monthly: got 100, want 60"},
		"skips a request": {settle, 2, "2 requests were admitted, but its counters hold 1"},
	} {
		t.Run(name, func(t *testing.T) {
			app := sendOne(t, testRowRun(t), nil, tt.handler)
			if _, err := app.audit(tt.claimed, 0); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %v, want an error with %q", err, tt.want)
			}
		})
	}
}

func TestPlanAuditCatchesAFallback(t *testing.T) {
	if _, err := installed("redis-server"); err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	rr := testRowRun(t)
	rr.patient = true
	d, err := singleServer(rr)
	if err != nil {
		t.Fatal(err)
	}
	allowScripts := func(rule string) {
		if err := d.nodes[0].Do(t.Context(), "ACL", "SETUSER", "default", rule).Err(); err != nil {
			t.Fatal(err)
		}
	}
	allowScripts("-@scripting")
	app := sendOne(t, rr, d, func(c *gin.Context) { ratelimit.Settle(c, settledCost) })
	allowScripts("+@scripting")
	_, err = app.audit(1, 0)
	for _, want := range []string{"its counters hold 0", "calls to Redis failed"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// sendOne returns an application that has admitted one of the plan's requests.
func sendOne(t *testing.T, rr *rowRun, d *deployment, handler gin.HandlerFunc) *planApp {
	t.Helper()
	catalog, err := planCatalog(planRequests)
	if err != nil {
		t.Fatal(err)
	}
	s := rr.newPlanSetting(d)
	s.callers = s.callers[:callersPerAccount]
	app, err := rr.newPlanApp(s, catalog, "test:")
	if err != nil {
		t.Fatal(err)
	}
	app.route(handler)
	if err := newDriver(app.router).get(workPath, s.bearers()[0]); err != nil {
		t.Fatal(err)
	}
	return app
}

func TestACheckIsACustomerInARoundTrip(t *testing.T) {
	client, server := net.Pipe()
	defer server.Close()
	go func() { _, _ = io.Copy(io.Discard, server) }()
	go func() { _, _ = server.Write([]byte("12")) }()
	conn := &countedConn{Conn: client, counter: new(checkCounter)}
	for _, trip := range [][]string{{"{a:customer-00001} {a:customer-00001}:permits {a:custom", "er-00002}"}, {"{a:customer-00001}"}} {
		for _, part := range trip {
			if _, err := io.WriteString(conn, part); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := conn.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
	}
	if got := conn.counter.checks.Load(); got != 3 {
		t.Errorf("got %d checks, want 2 in the first round trip and 1 in the second", got)
	}
}
