package main

import (
	"testing"
	"time"

	"github.com/gin-gonic/gin"
)

func BenchmarkPlanMemory(b *testing.B)     { benchmarkRow(b, "plan-memory") }
func BenchmarkPlanRedis1(b *testing.B)     { benchmarkRow(b, "plan-redis-1") }
func BenchmarkPlanRedis256(b *testing.B)   { benchmarkRow(b, "plan-redis-256") }
func BenchmarkPlanCluster256(b *testing.B) { benchmarkRow(b, "plan-cluster-256") }

var benchmarkNames = map[string]string{ours: "ours", usualStack: "peer", pipelinedStack: "pipelined"}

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
