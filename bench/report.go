package main

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

var peerModules = []string{
	"github.com/gin-gonic/gin", "github.com/golang-jwt/jwt/v5", "github.com/redis/go-redis/v9",
	"github.com/ulule/limiter/v3", "github.com/go-redis/redis_rate/v10", "github.com/sethvargo/go-limiter",
	"github.com/throttled/throttled/v2", "github.com/go-chi/httprate", "golang.org/x/time",
}

type report struct {
	row string
	// results is nil for a row without contestants.
	results  []result
	verdicts []verdict
}

func newTable(out io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0) }

func printRows(out io.Writer, rows []row) {
	table := newTable(out)
	defer table.Flush()
	for _, r := range rows {
		fmt.Fprintf(table, "%s\t%s\n", r.name, r.title)
	}
}

func printConditions(ctx context.Context, out io.Writer, s settings) {
	fmt.Fprintf(out, "%s %s/%s, GOMAXPROCS %d; %d rounds of %v; %s\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), s.rounds, s.roundTime, s.algorithm)
	// Rows that need Redis say so themselves if it is missing.
	if version, err := exec.CommandContext(ctx, "redis-server", "--version").Output(); err == nil {
		short, _, _ := strings.Cut(string(version), " sha=")
		fmt.Fprintln(out, strings.TrimSpace(short))
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if slices.Contains(peerModules, module.Path) {
				fmt.Fprintln(out, module.Path, module.Version)
			}
		}
	}
	fmt.Fprintln(out, "\nA ratio is a line's time over the first line's: the median of the rounds, then their quartiles.")
	if s.quick {
		fmt.Fprintln(out, "This is a quick run, with populations cut down. Its timings mean nothing.")
	}
}

func printResults(out io.Writer, results []result) {
	first := results[0]
	onRedis := first.median(sample.redisCPUPerOp) > 0
	table := newTable(out)
	fmt.Fprint(table, "  \ttime/op\tops/s\tallocs/op\tp99\t")
	if first.bytesPerKey != 0 {
		fmt.Fprint(table, "bytes/key\t")
	}
	if onRedis {
		fmt.Fprint(table, "Redis CPU/op\tscripts/op\tround trips/op\t")
	}
	fmt.Fprintln(table, "ratio")
	for _, c := range results {
		perOp := c.median(sample.timePerOp)
		fmt.Fprintf(table, "  %s\t%s\t%s\t%.1f\t%s\t", c.name, duration(perOp), grouped(int(1e9/perOp)),
			c.median(sample.allocationsPerOp), duration(float64(c.p99)))
		if first.bytesPerKey != 0 {
			fmt.Fprintf(table, "%.0f\t", c.bytesPerKey)
		}
		if onRedis {
			fmt.Fprintf(table, "%s\t%.3g\t%.3g\t", duration(c.median(sample.redisCPUPerOp)), c.redisCallsPerOp(), c.median(sample.tripsPerOp))
		}
		if perRound := ratios(c, first, sample.timePerOp); c.name != first.name {
			fmt.Fprintf(table, "%s (%.2f–%.2f)", times(median(perRound)), quantile(perRound, 0.25), quantile(perRound, 0.75))
		}
		fmt.Fprintln(table)
	}
	table.Flush()
}

func printVerdicts(out io.Writer, verdicts []verdict) {
	for _, v := range verdicts {
		fmt.Fprintf(out, "  %s: %s, goal %s: %s\n", v.what, v.measured, v.goal, v.word())
	}
}

func printSummary(out io.Writer, reports []report) {
	if !slices.ContainsFunc(reports, func(r report) bool { return r.verdicts != nil }) {
		return
	}
	fmt.Fprintln(out, "\nGoals, with ratelimit's own time, allocations and p99:")
	table := newTable(out)
	defer table.Flush()
	fmt.Fprintln(table, "row\ttime/op\tallocs/op\tp99\tfigure\tmeasured\tgoal\tverdict")
	for _, r := range reports {
		own := "\t\t"
		if r.results != nil {
			us := r.results[0]
			own = fmt.Sprintf("%s\t%.1f\t%s", duration(us.median(sample.timePerOp)), us.median(sample.allocationsPerOp), duration(float64(us.p99)))
		}
		for _, v := range r.verdicts {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", r.row, own, v.what, v.measured, v.goal, v.word())
		}
	}
}

func (v verdict) word() string {
	if v.met {
		return "met"
	}
	return "short"
}

func times(ratio float64) string { return fmt.Sprintf("%.2f×", ratio) }

func duration(nanoseconds float64) string {
	switch {
	case nanoseconds < 1e3:
		return fmt.Sprintf("%.0f ns", nanoseconds)
	case nanoseconds < 1e6:
		return fmt.Sprintf("%.2f µs", nanoseconds/1e3)
	default:
		return fmt.Sprintf("%.2f ms", nanoseconds/1e6)
	}
}

// grouped writes 10000 as 10,000.
func grouped(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
