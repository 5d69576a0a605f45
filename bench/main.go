// Command bench runs ratelimit and its peers on the same work, in short
// interleaved rounds, and prints each ratio beside its goal. See README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/limiter"
)

// settings are the flags.
type settings struct {
	rounds    int
	roundTime time.Duration
	algorithm limiter.Algorithm
	profile   string
	quick     bool
	// patient gives Redis a long deadline, so that a busy machine fails no run.
	patient bool
}

// size cuts a large population down for a quick run.
func (s settings) size(n int) int {
	if s.quick && n > 10_000 {
		return 10_000 + n/100
	}
	return n
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	var s settings
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	patterns := flags.String("rows", "*", "the `rows` to run, separated by commas; * matches any text, and goals is every row with a goal")
	list := flags.Bool("list", false, "list the rows and run none")
	algorithm := flags.String("algorithm", string(limiter.FixedWindow),
		"ratelimit's algorithm in rows with one limit: fixed_window, as ulule's, or token_bucket")
	flags.IntVar(&s.rounds, "rounds", 15, "rounds for each contestant; wrk runs half as many")
	flags.DurationVar(&s.roundTime, "round-time", 50*time.Millisecond, "length of a round; twice that on Redis, four times for the plan, and 1s under wrk")
	flags.StringVar(&s.profile, "cpuprofile", "", "after one row's rounds, profile ratelimit alone for 5s into this `file`")
	flags.BoolVar(&s.quick, "quick", false, "a smoke test: every check, with two tiny rounds and small populations")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if s.quick {
		s.rounds, s.roundTime, s.patient = 2, 10*time.Millisecond, true
	}
	s.algorithm = limiter.Algorithm(*algorithm)

	chosen, err := choose(*patterns)
	switch {
	case err != nil:
		return err
	case flags.NArg() > 0:
		return fmt.Errorf("%q is not a flag; pick rows with -rows", flags.Arg(0))
	case s.rounds < 1 || s.roundTime <= 0:
		return errors.New("-rounds and -round-time must be above zero")
	case s.algorithm != limiter.FixedWindow && s.algorithm != limiter.TokenBucket:
		return fmt.Errorf("-algorithm is %q; want fixed_window or token_bucket", s.algorithm)
	case s.profile != "" && len(chosen) != 1:
		return fmt.Errorf("-cpuprofile takes one row, and %d are chosen; name one with -rows", len(chosen))
	case s.profile != "" && wholeRows[chosen[0].name] != nil:
		return fmt.Errorf("-cpuprofile cannot profile %s, which has no rounds", chosen[0].name)
	case *list:
		printRows(out, chosen)
		return nil
	}
	return runRows(ctx, s, chosen, out)
}

// runRows runs the rows and prints their reports. It fails if a contestant did not
// do its work, never for a missed goal.
func runRows(ctx context.Context, s settings, chosen []row, out io.Writer) error {
	gin.SetMode(gin.ReleaseMode)
	printConditions(ctx, out, s)
	start := time.Now()
	var (
		reports  []report
		failures []error
	)
	for _, r := range chosen {
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		fmt.Fprintf(out, "\n%s: %s\n", r.name, r.title)
		done, err := reportRow(ctx, s, r, out)
		if err != nil {
			fmt.Fprintln(out, "  failed:", err)
			failures = append(failures, fmt.Errorf("%s: %w", r.name, err))
			continue
		}
		printVerdicts(out, done.verdicts)
		reports = append(reports, done)
	}
	printSummary(out, reports)
	fmt.Fprintf(out, "\nTook %v.\n", time.Since(start).Round(time.Second))
	return errors.Join(failures...)
}

// reportRow runs a row, prints its figures, and judges them.
func reportRow(ctx context.Context, s settings, r row, out io.Writer) (report, error) {
	if runWhole := wholeRows[r.name]; runWhole != nil {
		dropGarbage()
		rr := &rowRun{settings: s, ctx: ctx}
		defer rr.close()
		verdicts, err := runWhole(rr, out)
		return report{row: r.name, verdicts: verdicts}, err
	}
	results, err := runRow(ctx, s, r)
	if err != nil {
		return report{}, err
	}
	printResults(out, results)
	done := report{row: r.name, results: results}
	for _, judge := range r.goals {
		done.verdicts = append(done.verdicts, judge(results))
	}
	return done, nil
}
